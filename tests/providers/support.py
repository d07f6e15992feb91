"""Sends plain JSON to the fake provider, with no HTTP library between."""

import json

from pytest_advisors import FakeChatModel
from pytest_advisors.engine._stepping import finish
from pytest_advisors.providers._codecs import find_endpoint
from pytest_advisors.providers._http import RawRequest
from pytest_advisors.values._chunks import Joiner
from pytest_advisors.wire._provider import FakeProvider

HI = {"role": "user", "content": "Hi"}
CLAUDE = {"max_tokens": 2000, "messages": [HI]}
HOSTED = CLAUDE | {"anthropic_version": "v"}
USAGE_TOO = {"stream": True, "stream_options": {"include_usage": True}}
# The path, the least body, and the path's ending or the fields that ask for a stream.
PROTOCOLS = {
    "chat": ("/v1/chat/completions", {"model": "m", "messages": [HI]}, USAGE_TOO),
    "responses": ("/v1/responses", {"model": "m", "input": [HI]}, {"stream": True}),
    "anthropic": ("/v1/messages", {"model": "m", **CLAUDE}, {"stream": True}),
    "gemini": (
        "/v1/models/m:generateContent",
        {"contents": [{"parts": [{"text": "Hi"}]}]},
        "/v1/models/m:streamGenerateContent",
    ),
    "bedrock": (
        "/model/m/converse",
        {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
        "/model/m/converse-stream",
    ),
    "claude on bedrock": (
        "/model/claude/invoke",
        HOSTED,
        "/model/claude/invoke-with-response-stream",
    ),
    "claude on vertex": ("/publishers/anthropic/models/m:rawPredict", HOSTED, {"stream": True}),
    "ollama": ("/api/chat", {"model": "m", "messages": [HI], "stream": False}, {"stream": True}),
}


class Caller:
    def __init__(self, protocol, *replies, host="127.0.0.1", **settings):
        self.model = FakeChatModel(*replies, default="OK", **settings)
        self.provider = FakeProvider(self.model)
        self.path, self.body, self._streaming = PROTOCOLS[protocol]
        self.codec = find_endpoint("POST", self.path).codec
        self.headers = {"host": host}

    def send(self, changes=(), *, streamed=False):
        """The answer, with its body read."""
        path, body = self.path, self.body | dict(changes)
        if streamed and isinstance(self._streaming, str):
            path = self._streaming
        elif streamed:
            body |= self._streaming
        request = RawRequest("POST", "", path, self.headers, json.dumps(body).encode())
        answer = finish(self.provider._answer(request, None))
        return (
            answer
            if isinstance(answer.body, bytes)
            else answer._replace(body=b"".join(answer.body))
        )

    def json(self, changes=()):
        return json.loads(self.send(changes).body)

    def read(self, answer):
        return Joiner(self.codec.read_answer(answer.status, answer.headers, answer.body)).response()

    def ask(self, changes=(), *, streamed=False):
        return self.read(self.send(changes, streamed=streamed))

    def prompt(self, **changes):
        self.ask(changes)
        return self.model.prompts[-1]
