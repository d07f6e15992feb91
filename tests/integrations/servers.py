"""Real servers, each started on a free loopback port with a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

# PostgreSQL refuses to run as root.
USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name):
    found = shutil.which(name, path=os.environ.get("ADVISORS_TEST_SERVERS", ""))
    return found or pytest.skip(f"needs {name} in the folder that ADVISORS_TEST_SERVERS names")


@contextmanager
def running(command, is_ready, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as server:
        try:
            deadline = time.monotonic() + 60
            while subprocess.run(is_ready, capture_output=True).returncode:
                assert server.poll() is None, f"{command} stopped"
                assert time.monotonic() < deadline, f"{command} did not start"
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(2)


@contextmanager
def redis_server(*options):
    port = str(free_port())
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with running(
        [*command, *options], [program("redis-cli"), "-h", "127.0.0.1", "-p", port, "ping"]
    ):
        yield f"redis://127.0.0.1:{port}"


@contextmanager
def postgres_server():
    port, initdb = str(free_port()), program("initdb")
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        data, owner = Path(folder, "data"), {"user": USER, "cwd": folder}
        create = [
            initdb,
            data,
            "-U",
            "test",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run(create, check=True, capture_output=True, **owner)
        command = [
            program("postgres"),
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            folder,
            "-F",
        ]
        with running(command, [program("pg_isready"), "-h", "127.0.0.1", "-p", port], **owner):
            yield f"postgresql://test@127.0.0.1:{port}/postgres"


@contextmanager
def engine_at(url, **options):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), **options)
    try:
        yield engine
    finally:
        engine.dispose()


def run_sql(url, *statements):
    """Returns the rows of the last, if it has any."""
    with engine_at(url) as engine, engine.begin() as connection:
        *_, result = map(connection.exec_driver_sql, statements)
        return result.all() if result.returns_rows else None
