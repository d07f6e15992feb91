"""What a protocol's codec provides. `_codecs` has the table of them."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias

from pytest_advisors.providers._errors import SAYS_OVERFLOW, read_error
from pytest_advisors.providers._framing import events_in
from pytest_advisors.providers._http import Answer, Json
from pytest_advisors.providers._json import picked
from pytest_advisors.providers._protocol import Conversation, Embeddings
from pytest_advisors.providers._reader import Reader
from pytest_advisors.values._chunks import Chunk, as_chunks
from pytest_advisors.values._errors import OVERFLOW, ModelError
from pytest_advisors.values._transcript import brief

Action: TypeAlias = Literal["generate", "count", "embed", "models"]

DUMMY_KEY = "pytest-advisors-dummy-key"

_OVERFLOW_SIZES = re.compile(r"it has (\d+) tokens, and the context window is (\d+)")


class Route(NamedTuple):
    """The `pattern` ends the path. Its groups `model` and `stream` are read as the body's."""

    action: Action
    name: str
    pattern: str


class Endpoint(NamedTuple):
    """What a method and path ask for."""

    codec: "Codec"
    action: Action
    name: str
    """What error messages call it, such as "chat/completions"."""
    fields: Mapping[str, Any]
    """What the path says that other protocols put in the body: `model` and `stream`."""
    path: str

    def conversation(self, body: Json, headers: Mapping[str, str]) -> Conversation:
        """Reads a request to generate or count. A ValueError says why it has the wrong shape."""
        # Azure goes by the path, so its clients may leave the body's model blank.
        named = {} if body.get("model") else picked(dict(self.fields), "model")
        asked = self.codec.read_request({**self.fields, **body, **named}, headers)
        asked.path = self.path
        return asked


class Codec(ABC):
    """One protocol, in both directions.

    As a server: `Endpoint.conversation` reads a request. That gives the `prompt`, and words the
    reply with `answer` or `streamed_answer`. `error_answer` words a failure.

    As a client: `read_answer` reads what a real provider sent, and a `reader` its parsed events.
    """

    routes: tuple[Route, ...]
    request: type[Conversation]
    reader: type[Reader]
    embeddings: type[Embeddings]
    overflow: str
    """The provider's words for a prompt of `{tokens}` in a window of `{limit}`."""
    signs: re.Pattern[str]
    """What shows, in "host user-agent", that a request is for this provider."""
    credentials: Mapping[str, str | None] = {}
    """The variables that keep its SDKs from real credentials. None takes one away."""
    defaults: Mapping[str, str] = {}
    """The variables that its SDKs need, for an environment that lacks them."""
    base_urls: Mapping[str, str] = {}
    """The variables that point its SDKs at a server, and the path that each wants added."""

    def read_request(self, body: Json, headers: Mapping[str, str]) -> Conversation:
        return self.request(body, headers)

    def read_embeddings(self, body: Json) -> Embeddings:
        return self.embeddings(body)

    def counted(self, tokens: int) -> Json:
        """The answer to a request that only counts a prompt."""
        return {"input_tokens": tokens}

    @abstractmethod
    def _error_answer(self, error: ModelError, status: int, message: str) -> Answer: ...

    def error_answer(self, error: ModelError) -> Answer:
        """The failure in this provider's words."""
        message = str(error)
        if error.code == OVERFLOW:
            sizes = _OVERFLOW_SIZES.search(message)
            tokens, limit = sizes.groups() if sizes else (200_001, 200_000)
            words = self.overflow.format(tokens=tokens, limit=limit)
            said = SAYS_OVERFLOW.search(words)
            if sizes or not (said and said[0] in message):  # A recorded error has them already.
                message = f"{words} {message}"
        return self._error_answer(error, error.status or 500, message)

    def listing(self, names: list[str], wanted: str | None) -> Json:
        """The answer to a request for the models, or for the one that is `wanted`."""
        raise NotImplementedError

    def read_answer(self, status: int, headers: Mapping[str, str], body: bytes) -> Iterator[Chunk]:
        """The chunks of a provider's answer, plain or streamed, which `Joiner` makes a Response.

        `headers` have lower-case names, and `body` is all that arrived, uncompressed. A failure
        raises ModelError with its status, code and retry_after. So does an error inside a stream,
        after the chunks before it. For a stream that is cut short, the error has no status.
        """
        reader = self.reader()
        if status >= 400:
            raise read_error(_json_or_text(body), status, headers, reader.statuses)
        try:
            events = events_in(headers.get("content-type", ""), body)
            if events is None:
                yield from as_chunks(reader.response(json.loads(body)))
                return
            for event in events:
                yield from reader.read(event)
            yield from reader.end()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise no_reply("The provider", _json_or_text(body)) from error


def no_reply(sender: str, sent: object) -> ModelError:
    return ModelError(
        f"{sender} sent something that is no reply: {brief(sent, 200)}. Is the base URL right?"
    )


def _json_or_text(body: bytes) -> Any:
    with suppress(ValueError):
        return json.loads(body)
    return body.decode(errors="replace")
