"""Anthropic's Messages as Bedrock and Vertex AI serve it. The model is named in the path."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping

from pytest_advisors.providers._codec import Route
from pytest_advisors.providers._framing import amazon_events
from pytest_advisors.providers._http import Answer, Json
from pytest_advisors.providers._json import as_kind, maybe, need, picked
from pytest_advisors.providers._protocol import Conversation, Fault, Remembered
from pytest_advisors.providers.anthropic import AnthropicCodec
from pytest_advisors.providers.anthropic._reply import MessagesReader
from pytest_advisors.providers.anthropic._request import MessagesRequest
from pytest_advisors.providers.bedrock import MODEL, BedrockCodec
from pytest_advisors.providers.bedrock._reply import raise_if_exception
from pytest_advisors.providers.bedrock._request import ConverseRequest
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._requests import Prompt, Response

_ON_VERTEX = "/publishers/anthropic/models/"
_ON_BEDROCK = r"/model/(?P<model>.*(?:anthropic\.|claude|arn:).*)"


class _HostedRequest(MessagesRequest):
    not_options = (*MessagesRequest.not_options, "anthropic_version", "anthropic_beta")
    is_for_the_original = True

    def faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        if not self.body.get("anthropic_version"):
            yield Fault("anthropic_version is required", "anthropic_version: Field required.")
        yield from super().faults(prompt, remembered)


class _InvokeRequest(_HostedRequest):
    def streamed_answer(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Answer:
        events = (json.dumps(each).encode() for each in self.events(number, response, chunks))
        return amazon_events({"chunk": {"bytes": b64encode(each).decode()}} for each in events)


class _InvokeReader(MessagesReader):
    def read(self, event: Json) -> Iterator[Chunk]:
        raise_if_exception(event)
        return super().read(json.loads(b64decode(event["chunk"]["bytes"])))


class _OnBedrock(BedrockCodec):
    routes = (
        Route("generate", "invoke", f"{_ON_BEDROCK}/invoke(?P<stream>-with-response-stream)?"),
        Route("count", "count-tokens", f"{MODEL}/count-tokens"),
    )
    reader = _InvokeReader
    base_urls = {"ANTHROPIC_BEDROCK_BASE_URL": ""}

    def counted(self, tokens: int) -> Json:
        return {"inputTokens": tokens}

    def read_request(self, body: Json, headers: Mapping[str, str]) -> Conversation:
        """A request to count wraps either of Bedrock's two bodies."""
        counted, model = maybe(body, "input", dict), picked(body, "model")
        if "converse" in counted:
            return ConverseRequest(need(counted, "converse", dict) | model, headers)
        if counted:
            wrapped = json.loads(b64decode(need(need(counted, "invokeModel", dict), "body", str)))
            body = as_kind(wrapped, "body", dict) | model
        return _InvokeRequest(body, headers)


class _OnVertex(AnthropicCodec):
    routes = (
        Route("count", "rawPredict", f"{_ON_VERTEX}count-tokens:rawPredict"),
        Route("generate", "rawPredict", f"{_ON_VERTEX}(?P<model>[^/]+):(?:r|streamR)awPredict"),
    )
    request = _HostedRequest
    base_urls = {"ANTHROPIC_VERTEX_BASE_URL": "/v1"}


CLAUDE_ON_BEDROCK, CLAUDE_ON_VERTEX = _OnBedrock(), _OnVertex()
