"""Starts a service, waits until it listens, and stops it."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from pytest_advisors.checks._app_caller import Misuse

_SECONDS_TO_START, _SECONDS_TO_STOP = 120, 5


def is_listening(address: tuple[str, int]) -> bool:
    with suppress(OSError), socket.create_connection(address, timeout=5):
        return True
    return False


@contextmanager
def running(command: str, variables: Mapping[str, str], address: tuple[str, int]) -> Iterator[None]:
    if is_listening(address):
        raise Misuse(
            f"Port {address[1]} is in use already. Stop that program, or leave out --start."
        )
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        # A group of its own, so that what a shell or a build tool starts is stopped too.
        process = subprocess.Popen(
            command,
            shell=True,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not is_listening(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    raise Misuse(
                        f"{command!r} did not listen on port {address[1]}. It wrote:\n"
                        f"{output.read()[-2000:]}"
                    )
                time.sleep(0.05)
            yield
        finally:
            for stop in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, stop)
                    process.wait(_SECONDS_TO_STOP)
            process.wait()
            # The shell may end before the service that it started has let go of the port.
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while is_listening(address) and time.monotonic() < deadline:
                time.sleep(0.05)
