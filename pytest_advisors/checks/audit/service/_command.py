"""`pytest-advisors audit`."""

import argparse
import json
import shlex
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, cast

import httpx

from pytest_advisors.checks._app_caller import Misuse
from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.checks.audit._audit import audit_through
from pytest_advisors.checks.audit._options import AuditOptions
from pytest_advisors.checks.audit._trial import Case
from pytest_advisors.checks.audit.service._process import is_listening, running
from pytest_advisors.checks.audit.service._route import Route
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.wire._guard import NetworkGuard
from pytest_advisors.wire._server import FakeLlmServer


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("url", nargs="?", help="the route that answers whole, with {text} and {conversation_id}")
    add("--stream", metavar="URL", help="the route that streams its answer")
    add("--json", type=_json, metavar="BODY", help="POST this JSON, with the two placeholders")
    add("--field", help="where a JSON answer has its text, such as result.text")
    add("--header", action="append", default=[], metavar="'NAME: VALUE'", help="may be repeated")
    add("--start", metavar="COMMAND", help="starts the service, with its SDKs pointed at the audit")
    add("--port", type=int, default=0, help="the model's port (default: any free one)")
    add("--allow-remote", action="store_true", help="call a service that is not on loopback")
    for name, what in {
        "call-tools": "real tools that may run",
        "allow": "laws that the design breaks on purpose",
        "avoid": "events that cannot happen to the service, such as no-usage",
        "turns": "sample questions",
        "replies": "sample replies",
        "blocked": "words that must keep a question from the model",
        "secrets": "text that must reach neither the model nor the caller",
    }.items():
        add(f"--{name}", nargs="+", action="extend", metavar="TEXT", help=what)
    add("--depth", type=int, help="each step adds 20 generated conversations (default: 1)")
    add("--seed", type=int, help="chooses the generated conversations")
    add("--seconds", type=float, help="stop after this long")
    add("--timeout", type=float, help="a turn that does nothing for this long has hung")
    add("--replay", type=_json, metavar="TURNS", help="play only the turns that a finding lists")
    parser.epilog = "It exits with 1 if it finds a fault, and with 2 if it cannot run."
    parser.set_defaults(run=partial(_run, parser))


def _run(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        addresses = [_address(url, arguments) for url in (arguments.url, arguments.stream) if url]
        if not addresses:
            raise Misuse("Give the service's URL, or that of its stream with --stream.")
        given = {name: getattr(arguments, name, None) for name in AuditOptions.__annotations__}
        given["allow_hosts"] = ["loopback", *(host for host, _ in addresses)]
        options = cast(AuditOptions, {k: value for k, value in given.items() if value is not None})
        with httpx.Client(headers=_headers(arguments), timeout=None, trust_env=False) as client:
            app = _app(client, arguments)
            serve = partial(_serving, arguments, addresses[0])
            result = audit_through(serve, lambda model: app, options, _reproduction)
    except (Misuse, ValueError, httpx.InvalidURL) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(result)
    return int(not result)


def _app(client: httpx.Client, arguments: argparse.Namespace) -> ChatApp:
    route = partial(Route, client, body=arguments.json, field=arguments.field)
    return ChatApp(
        call=route(arguments.url).call if arguments.url else None,
        stream=route(arguments.stream).stream if arguments.stream else None,
    )


@contextmanager
def _serving(
    arguments: argparse.Namespace, address: tuple[str, int], model: FakeChatModel
) -> Iterator[FakeLlmServer]:
    with ExitStack() as stack:
        try:
            server = stack.enter_context(FakeLlmServer(model, arguments.port))
        except (OSError, OverflowError) as error:
            raise Misuse(f"Cannot serve the model on port {arguments.port}: {error}.") from None
        if arguments.start:
            stack.enter_context(running(arguments.start, server.env, address))
        elif not arguments.port or not is_listening(address):
            raise Misuse(
                f"Start the service with --start 'its command'. Or start it yourself on port "
                f"{address[1]}, with OPENAI_BASE_URL=http://127.0.0.1:8900/v1 or the like, and "
                "then pass --port 8900."
            )
        yield server


def _address(template: str, arguments: argparse.Namespace) -> tuple[str, int]:
    url = httpx.URL(template)
    if url.scheme not in ("http", "https") or not url.host:
        raise Misuse(f"{template!r} is not a URL such as http://127.0.0.1:8080/chat?q={{text}}.")
    if "{text}" not in template + json.dumps(arguments.json):
        raise Misuse("Put {text} in the URL or in --json, where the user's words go.")
    if not (arguments.allow_remote or NetworkGuard(["loopback"]).allows(url.host)):
        raise Misuse(
            f"{url.host} is not on this machine, and the audit sends hundreds of requests. "
            "If you mean it, pass --allow-remote."
        )
    return url.host, url.port or (443 if url.scheme == "https" else 80)


def _headers(arguments: argparse.Namespace) -> list[tuple[str, str]]:
    pairs = [each.partition(":") for each in arguments.header]
    if not all(colon for _, colon, _ in pairs):
        raise Misuse("A header is written 'Name: value'.")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(
            f'not JSON ({error}). A placeholder goes in quotes: {{"message": "{{text}}"}}'
        ) from None


def _reproduction(case: Case) -> str:
    """Not the whole command, whose headers may hold a key."""
    turns = json.dumps([turn.changes() for turn in case.play.story])
    return f"Run the same command with --replay {shlex.quote(turns)}"
