"""Steps that every contract takes."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

import pytest

from pytest_advisors.contracts._samples import LONG_IDS


def missing(fixture: str, kind: type) -> NoReturn:
    pytest.fail(
        f"Give your subclass a fixture `{fixture}`: an empty {kind.__name__}.", pytrace=False
    )


def long_ids_taken(write: Callable[[str], object]) -> list[str]:
    """The long ids that the store does not refuse, in whatever way it has."""
    taken = []
    for key in LONG_IDS:
        with suppress(Exception):
            write(key)
            taken.append(key)
    return taken


def at_once(work: Callable[[int], object], times: int) -> None:
    """Left to itself, Python would let each thread finish so short a job undisturbed."""
    interval, tracer = sys.getswitchinterval(), threading.gettrace()
    # On Python 3.11, a thread dies if it starts coverage's tracer while another is doing so.
    threading.settrace(None)
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(times)))
    finally:
        sys.setswitchinterval(interval)
        threading.settrace(tracer)


def in_forked_workers(work: Callable[[str], None]) -> None:
    """As a server does that loads the application, then forks. Each worker gets its own name."""
    if not hasattr(os, "fork"):
        pytest.skip("This system does not fork.")
    workers = [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in "ab"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(30)
        worker.kill()
    if any(worker.exitcode != 0 for worker in workers):
        pytest.fail(
            "A forked worker failed or hung. If workers share their parent's connection, they get "
            "each other's data: connect anew when os.getpid() has changed.",
            pytrace=False,
        )


forks = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
