"""The forbidden address is always a listener of the test's own."""

import asyncio
import socket
import subprocess
import sys

import httpx
import httpx2
import pytest

from pytest_advisors import NetworkBlocked
from pytest_advisors.wire._guard import NetworkGuard
from tests.support import listener


@pytest.fixture
def port():
    with listener() as port:
        yield port


def connect(port, host="127.0.0.1"):
    socket.create_connection((host, port)).close()


def connect_ex(port):
    with socket.socket() as client:
        client.connect_ex(("127.0.0.1", port))


def with_asyncio(port):
    asyncio.run(asyncio.open_connection("127.0.0.1", port))


def by_name(port):
    connect(port, "localhost")


def with_httpx(port):
    httpx.get(f"http://127.0.0.1:{port}")


def with_httpx2(port):
    httpx2.get(f"http://127.0.0.1:{port}")


@pytest.mark.parametrize(
    "reach", [connect, connect_ex, with_asyncio, by_name, with_httpx, with_httpx2]
)
def test_a_connection_is_blocked_below_any_library(port, reach):
    with NetworkGuard([]) as guard, pytest.raises(NetworkBlocked, match=f":{port}.*allow_hosts="):
        reach(port)
    assert len(guard.attempts) == 1
    connect(port)


def test_a_datagram_is_blocked():
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        with NetworkGuard([]), pytest.raises(NetworkBlocked):
            own.sendto(b"x", own.getsockname())


def test_a_name_allows_its_addresses(port):
    with NetworkGuard(["LocalHost"]) as guard, socket.socket() as client:
        [found, *_] = socket.getaddrinfo("localhost", port, socket.AF_INET)
        client.connect(found[4])
    assert guard.attempts == []


def test_unix_sockets_are_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("own")
        server.listen()
        with NetworkGuard([]) as guard:
            client.connect("own")
    assert guard.attempts == []


@pytest.mark.parametrize(
    ("allowed", "host", "expected"),
    [
        ("loopback", "127.3.2.1", True),
        ("loopback", "::ffff:127.0.0.1", True),
        ("loopback", "::1", True),
        ("loopback", "localhost.", True),
        ("loopback", "192.0.2.1", False),
        ("loopback", "localhost.example", False),
        ("192.0.2.0/24", "192.0.2.9", True),
        ("db.example", "DB.example", True),
        ("db.example", "127.0.0.1", False),
    ],
)
def test_what_a_list_allows(allowed, host, expected):
    assert NetworkGuard([allowed]).allows(host) is expected


def test_only_tests_with_a_fake_model_are_guarded_and_catching_does_not_help(run, port):
    result = run(
        f"""
        import contextlib, socket, urllib.request, pytest

        def connect():
            socket.create_connection(("127.0.0.1", {port})).close()

        def test_caught(fake_model):
            with contextlib.suppress(Exception):
                connect()

        @pytest.mark.advisors(verify=False)
        def test_unverified(fake_judge):
            connect()

        @pytest.mark.advisors(allow_hosts=["loopback"])
        def test_allowed(fake_model):
            connect()

        def test_own_server(fake_llm_server):
            socket.create_connection(fake_llm_server._address).close()

        def test_no_model(fake_vector_store):
            connect()

        class TestOwnFixture:
            @pytest.fixture
            def fake_model(self): ...

            def test_it(self, fake_model):
                connect()
        """,
        "-o",
        "advisors_allow_hosts=",
    )
    result.assert_outcomes(failed=2, passed=4)
    result.stdout.fnmatch_lines([f"*something caught it*tried to reach 127.0.0.1:{port}*"])


def test_loopback_is_allowed_by_default(fake_model, _advisors_kit, port):  # noqa: PT019
    connect(port)
    assert _advisors_kit.guard.attempts == []


TRACING_AT_ONCE = """
import sys, weakref
from concurrent.futures import ThreadPoolExecutor
from pytest_advisors.wire._guard import NetworkGuard

sys.setswitchinterval(1e-6)
with NetworkGuard([]), ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: [sys.settrace(None) for _ in range(100_000)], range(4)))
    argument = weakref.ref(given := {"any"})
    sys.audit("unwatched", given)
    del given
    print("freed" if argument() is None else "kept")
"""


def test_threads_can_start_tracers_at_once_and_other_events_are_not_kept():
    done = subprocess.run([sys.executable, "-c", TRACING_AT_ONCE], capture_output=True, text=True)
    assert done.stdout == "freed\n", done.stderr
