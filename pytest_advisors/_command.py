"""The `pytest-advisors` command."""

import argparse
import re
import signal
import sys
import time
from functools import partial
from pathlib import Path

from pytest_advisors.checks.audit.service._command import declare as declare_audit
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes.files._script_file import read_recording
from pytest_advisors.values._errors import LoadError
from pytest_advisors.wire._server import FakeLlmServer
from pytest_advisors.wire.recording._server import RecordedLlmServer


def main() -> int:
    parser = argparse.ArgumentParser(prog="pytest-advisors")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, declare, purpose in (
        ("serve", _declare_serve, "Answer the providers' APIs from a script file, on loopback."),
        ("audit", declare_audit, "Play the user and the model of a running chat service."),
    ):
        declare(commands.add_parser(name, help=purpose, description=purpose))
    arguments = parser.parse_args()
    return int(arguments.run(arguments))


def _declare_serve(serve: argparse.ArgumentParser) -> None:
    serve.epilog = "Stop it with Ctrl-C or SIGTERM. It exits with 1 if a request broke the script."
    serve.set_defaults(run=partial(_run_serve, serve))
    serve.add_argument("script", help="a YAML or JSON script file, or a recording")
    serve.add_argument("--port", type=int, default=0, help="default: any free port")
    serve.add_argument(
        "--record",
        metavar="URL",
        type=_provider_url,
        help="ask the real provider at this base URL for what the file lacks, and add it",
    )


def _run_serve(serve: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    model = FakeChatModel()
    model._label = arguments.script
    try:
        _serve(server := _server(model, Path(arguments.script), arguments.port, arguments.record))
    except LoadError as error:
        serve.error(str(error))
    except (OSError, OverflowError) as error:
        serve.error(f"cannot listen on port {arguments.port} ({error}); choose another --port")
    for problem in (*server._problems(), *model._problems()):
        print(problem, end="\n\n", file=sys.stderr)
    return int(bool(server._violations or model._violations))


def _provider_url(typed: str) -> str:
    if not re.fullmatch(r"https?://[^/?#\s]+[^?#\s]*", typed):
        raise argparse.ArgumentTypeError(f"{typed!r} is no base URL, such as https://host/v1")
    return typed


def _server(model: FakeChatModel, path: Path, port: int, provider: str | None) -> FakeLlmServer:
    if provider or read_recording(path):
        return RecordedLlmServer(model, path, port, provider)
    return FakeLlmServer(model.load(path), port)


def _serve(server: FakeLlmServer) -> None:
    # Signals are only noted, so that a second one cannot cut the report short.
    signals: list[int] = []
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda number, _: signals.append(number))
    with server:
        print(f"Serving on {server.url}")
        for name, value in server.env.items():
            if value.startswith(server.url):
                print(f"  {name}={value}", flush=True)
        while not signals:
            time.sleep(0.1)
