"""Audits libraries as their docs set them up: python benchmarks/libraries/audits.py SUBJECT ...

A subject is a module and one of its functions, such as `on_langchain.summary`. A module's name
alone stands for all of its subjects. The tests beside this file confirm the findings without the
audit. Run them with `pytest benchmarks/libraries`.
"""

import argparse
import json
import os
import socket
import time
from importlib import import_module

from pytest_advisors import audit


def run(subject, **options):
    module_name, _, name = subject.partition(".")
    module = import_module(module_name)
    for build in [getattr(module, name)] if name else module.SUBJECTS:
        start = time.process_time()
        result = audit(build, call_tools=["order_status"], depth=0, **options)
        seconds = time.process_time() - start
        print(
            f"== {module_name}.{build.__name__} ({seconds:.0f} CPU-seconds)\n{result}\n", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="+")
    parser.add_argument("--allow", nargs="+", default=(), help="laws to waive, to see past them")
    parser.add_argument("--replay", type=json.loads, help="a finding's turns, as JSON")
    given = parser.parse_args()
    # The audit answers the SDKs itself. Should a request escape, it meets this closed port.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        os.environ |= {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        for subject in given.subjects:
            run(subject, allow=given.allow, **({"replay": given.replay} if given.replay else {}))
