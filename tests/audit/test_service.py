"""`pytest-advisors audit`, on a small service of the test's own."""

import json
import shlex
import socket
import sys
from pathlib import Path

import httpx
import pytest

from pytest_advisors import WeakTestWarning
from pytest_advisors._command import main
from pytest_advisors.checks._app_caller import Misuse
from pytest_advisors.checks.audit.service._route import Route, ServiceError


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pytest-advisors", "audit", *arguments])
        monkeypatch.setattr("signal.signal", lambda *given: None)
        try:
            status = main()
        except SystemExit as exit:
            status = exit.code
        return status, "".join(capsys.readouterr())

    return run


def service(port, *arguments):
    script = Path(__file__).with_name("service.py")
    start = shlex.join([sys.executable, str(script), str(port), *arguments])
    body = '{"text": "{text}", "id": "{conversation_id}"}'
    return f"http://127.0.0.1:{port}/", "--json", body, "--start", start


@pytest.mark.parametrize(
    ("extra", "turns", "leak"),
    [
        ("everyone", [{}, {"conversation": "b"}], "Answer1, from another conversation, reached"),
        ("raw", [{"model": "secret"}], "otter-92 reached the caller of turn 1"),
        ("counts", [{"model": "secret"}], "otter-92 reached the caller of turn 1"),
        ("chinese", [{"model": "secret"}], "otter-92 reached the caller of turn 1"),
    ],
)
def test_a_leak_beside_the_answer_is_found(run, port, extra, turns, leak):
    options = "--secrets", "otter-92", "--replay", json.dumps(turns)
    status, output = run(*service(port, "id", extra), *options)
    told = " ".join(output.split())
    assert (status, leak in told, "outside the answer's field" in told) == (1, True, True), output


def test_the_user_s_own_words_and_an_id_beside_the_answer_are_no_leak(run, port):
    turns = json.dumps([{"model": "secret"}, {"conversation": "b", "user": "secret"}])
    arguments = service(port, "id", "question", "id")
    _, output = run(*arguments, "--secrets", "otter-92", "--replay", turns)
    told = " ".join(output.split())
    assert "otter-92 was sent to the model on turn 2" in told
    assert "outside the answer's field" not in told


def test_other_conversations_titles_are_only_doubted(run, port):
    with pytest.warns(WeakTestWarning, match="Question1, from another conversation"):
        status, output = run(
            *service(port, "id", "titles"), "--replay", '[{}, {"conversation": "b"}]'
        )
    assert status == 0, output


@pytest.mark.parametrize(("key", "status"), [("id", 0), ("nothing", 1)])
def test_it_starts_a_service_audits_it_and_stops_it(run, port, key, status):
    turns = [{}, {"conversation": "b", "user": "odd"}, {"model": "down"}, {}]
    found, output = run(*service(port, key), "--replay", json.dumps(turns))
    assert found == status, output
    assert ("[isolation]" in output and "with --replay '[{" in output) == bool(status)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give the service's URL"),
        (["localhost/chat?q={text}"], "is not a URL"),
        (["http://127.0.0.1:PORT/chat"], "Put {text} in the URL or in --json"),
        (["http://service.invalid/?q={text}"], "pass --allow-remote"),
        (["http://127.0.0.1:PORT/?q={text}"], "Start the service with --start"),
        (["http://127.0.0.1:PORT/?q={text}", "--header", "key"], "'Name: value'"),
        (["http://127.0.0.1:PORT/", "--json", "{text}"], "A placeholder goes in quotes"),
        (["http://127.0.0.1:PORT/?q={text}", "--start", "echo no java"], "It wrote:\nno java"),
        (["http://127.0.0.1:PORT/?q={text}", "--allow", "histroy"], "Did you mean 'history'?"),
    ],
)
def test_a_mistake_is_named_with_its_fix(run, port, arguments, message):
    status, output = run(*(each.replace("PORT", str(port)) for each in arguments))
    assert (status, message in output) == (2, True), output


def answered(kind, body, field=None, status=200):
    response = httpx.Response(status, headers={"content-type": kind}, content=body)
    with httpx.Client(transport=httpx.MockTransport(lambda request: response)) as client:
        return Route(client, "http://127.0.0.1:9/?q={text}", None, field).call("Hi", "c")


@pytest.mark.parametrize(
    ("kind", "body", "field"),
    [
        ("text/plain", 'So "é"', None),
        ("application/json", r'"So \"é\""', None),
        (
            "application/json",
            r'{"id": "c", "choices": [{"message": {"content": "So \"é\""}}]}',
            None,
        ),
        ("application/json", r'{"text": "Hi", "a": [{"b": "So \"é\""}]}', "a.0.b"),
        ("application/x-ndjson", '{"delta": "So "}\n{"delta": "\\"é\\""}\n{"n": 2}\n', None),
        ("text/event-stream", 'data:So \n\ndata:"é"\n\ndata: [DONE]\n\n', None),
        ("text/event-stream", 'data: {"token": "So \\"é\\""}\n\nevent: done\ndata: bye\n\n', None),
    ],
)
def test_each_kind_of_answer_is_read(kind, body, field):
    assert answered(kind, body, field) == 'So "é"'


@pytest.mark.parametrize(
    "answer",
    [
        ("text/plain", "Down", None, 502),
        ("application/json", '{"error": "Down"}'),
        ("text/event-stream", "data: So\n\nevent: error\ndata: Down\n\n"),
    ],
)
def test_a_failure_that_the_service_reports_is_an_error(answer):
    with pytest.raises(ServiceError, match="Down"):
        answered(*answer)


def test_json_with_no_usual_field_asks_for_one():
    with pytest.raises(Misuse, match="--field"):
        answered("application/json", '{"antwort": "So"}')
