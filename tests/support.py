"""Small advisors and models that many tests share."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from pytest_advisors import (
    Advisor,
    CallAdvisor,
    ChatModel,
    Chunk,
    Message,
    ModelError,
    Response,
    StreamAdvisor,
)

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"


def lines(messages):
    return [f"{message.role}: {message.text}" for message in messages]


def turn(number):
    return [Message.user(f"q{number}"), Message.assistant(f"a{number}")]


def python(program):
    """Runs it in a process of its own, which is killed if it hangs."""
    command = [sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def advisor(function, **attributes):
    """An advisor whose `advise` is this function, under the function's name."""

    async def advise(self, request, chain):
        return await function(request, chain)

    return type(function.__name__, (Advisor,), {"advise": advise, **attributes})()


class Pass(Advisor):
    async def advise(self, request, chain):
        return await chain.next(request)


class Writes(Advisor):
    def __init__(self, name="Writes", **values):
        super().__init__(name=name)
        self.values = values

    def before(self, request):
        return request.with_context(**self.values)


class Redact(Advisor):
    def after(self, response):
        return response.with_text(response.text.replace("secret", "***"))


class LeakyRedact(Advisor):
    async def advise(self, request, chain):
        response = await chain.next(request)
        return response.with_text(response.text.replace("secret", "***"))


class Shout(Advisor):
    async def advise(self, request, chain):
        return await chain.next(request, on_chunk=lambda chunk: chain.emit(chunk.text.upper()))


class RetryOnce(Advisor):
    hold = True

    async def advise(self, request, chain):
        try:
            return await chain.next(request, hold=self.hold)
        except ModelError:
            return await chain.next(request)


class CallOnly(CallAdvisor):
    def advise_call(self, request, chain):
        return chain.next_call(request)


class StreamOnly(StreamAdvisor):
    def advise_stream(self, request, chain):
        yield from chain.next_stream(request)


class Blocking(CallOnly, StreamOnly):
    pass


class BlockingShout(CallAdvisor, StreamAdvisor):
    def advise_call(self, request, chain):
        response = chain.next_call(request)
        return response.with_text(response.text.upper())

    def advise_stream(self, request, chain):
        for chunk in chain.next_stream(request):
            yield chunk.with_text(chunk.text.upper())


class Chunked(ChatModel):
    """Streams exactly these chunks, and notes how far it got."""

    def __init__(self, *chunks):
        self.chunks = [Chunk(text=each) if isinstance(each, str) else each for each in chunks]
        self.sent = 0
        self.closed = False

    def call(self, prompt):
        return Response(message=Message.assistant("".join(each.text for each in self.chunks)))

    def stream(self, prompt):
        try:
            for chunk in self.chunks:
                self.sent += 1
                yield chunk
        finally:
            self.closed = True

    async def astream(self, prompt):
        chunks = self.stream(prompt)
        try:
            for chunk in chunks:
                yield chunk
        finally:
            chunks.close()


@contextmanager
def idle_port():
    """A loopback port of our own on which nothing listens, so a request that escapes is refused."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextmanager
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]
