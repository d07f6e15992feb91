"""Saves and restores whole databases as text, without the code under test."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import redis

from tests.integrations.servers import program

_FILES = {"sqlite": "sqlite.sql", "postgresql": "postgresql.sql", "redis": "redis.json"}


def save(url, folder):
    kind = url.partition(":")[0]
    dump = {"sqlite": _dump_sqlite, "postgresql": _dump_postgres, "redis": _dump_redis}[kind]
    (folder / _FILES[kind]).write_bytes(dump(url).encode())


def restore(url, folder):
    kind = url.partition(":")[0]
    load = {"sqlite": _load_sqlite, "postgresql": _load_postgres, "redis": _load_redis}[kind]
    load(url, (folder / _FILES[kind]).read_bytes().decode())


def _sqlite(url):
    return closing(sqlite3.connect(url.removeprefix("sqlite:///")))


def _dump_sqlite(url):
    with _sqlite(url) as connection:
        return "".join(f"{statement}\n" for statement in connection.iterdump())


def _load_sqlite(url, dump):
    with _sqlite(url) as connection:
        connection.executescript(dump)


def _dump_postgres(url):
    command = [program("pg_dump"), "--inserts", "--no-owner", "--no-comments", url]
    dump = subprocess.run(command, check=True, capture_output=True).stdout.decode()
    # Comments, and commands that only psql knows.
    return re.sub(r"(?m)^(--.*|\\(un)?restrict .*|)\n", "", dump)


def _load_postgres(url, dump):
    with psycopg.connect(url) as connection:
        connection.execute(dump)


def _dump_redis(url):
    with redis.Redis.from_url(url, decode_responses=True) as client:
        commands = []
        for key in sorted(client.keys()):
            match client.type(key):
                case "list":
                    commands += [["RPUSH", key, each] for each in client.lrange(key, 0, -1)]
                case "hash":
                    commands += [["HSET", key, *pair] for pair in client.hgetall(key).items()]
                case "zset":
                    members = client.zrange(key, 0, -1, withscores=True)
                    commands += [["ZADD", key, score, member] for member, score in members]
                case other:
                    raise NotImplementedError(f"{key} is a {other}, which this cannot save.")
    lines = ",\n".join(json.dumps(each, ensure_ascii=False) for each in commands)
    return f"[\n{lines}\n]\n"


def _load_redis(url, dump):
    with redis.Redis.from_url(url) as client:
        for command in json.loads(dump):
            client.execute_command(*command)
