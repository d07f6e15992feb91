"""Opens the stores at a URL and, as a program, writes turns to them: URL NAME TURNS [WINDOW]."""

import sys

import pytest_advisors as pa


def repository_at(url, **options):
    if url is None:
        return pa.InMemoryChatMemoryRepository(**options)
    if url.startswith("redis"):
        from pytest_advisors.integrations.redis import RedisChatMemoryRepository

        return RedisChatMemoryRepository(url, **options)
    from pytest_advisors.integrations.sql import SqlChatMemoryRepository

    return SqlChatMemoryRepository(url, **options)


def usage_at(url):
    if url.startswith("redis"):
        from pytest_advisors.integrations.redis import RedisUsageStore

        return RedisUsageStore(url)
    from pytest_advisors.integrations.sql import SqlUsageStore

    return SqlUsageStore(url)


def write(url, name, turns, window=None):
    with repository_at(url) as repository, usage_at(url) as usage, pa.FakeClock():
        memory = pa.MessageWindowChatMemory(int(window), repository) if window else None
        for number in range(int(turns)):
            text = f"{name} {number}"
            (memory.add if memory else repository.append)(
                "c", [pa.Message.user(text), pa.Message.assistant(text)]
            )
            usage.record("u", pa.Usage(3, 1), "c")
            if number == 10:
                print("writing", flush=True)
                sys.stdin.read()  # Until the others have got this far, if the test waits for that.


if __name__ == "__main__":
    write(*sys.argv[1:])
