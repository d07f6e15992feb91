"""What a protocol's codec provides. `_codecs` has the table of them."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from pytest_advisors.providers._http import Answer, Json
from pytest_advisors.providers._protocol import Conversation
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._errors import ModelError

Action: TypeAlias = Literal["generate", "count", "embed", "models"]


class Endpoint(NamedTuple):
    """What a method and path ask for."""

    codec: "Codec"
    action: Action
    name: str
    """What error messages call it, such as "chat/completions"."""
    fields: Mapping[str, str]
    """What the path says that other protocols put in the body: `model` and `stream`."""

    def conversation(self, body: Json, host: str = "") -> Conversation:
        """Reads a request to generate or count. A ValueError says why it has the wrong shape."""
        return self.codec.request.model_validate({**self.fields, **body})


class Codec(ABC):
    """One protocol, in both directions.

    As a server: `Endpoint.conversation(body)` reads a request. That gives the `prompt`, and words
    the reply with `answer` or `streamed_answer`. `error_answer` words a failure.

    As a client: `read_answer` reads what a real provider sent.
    """

    routes: ClassVar[Mapping[str, tuple[Action, re.Pattern[str]]]]
    request: ClassVar[type[Conversation]]

    @abstractmethod
    def error_answer(self, error: ModelError) -> Answer:
        """The failure in this provider's words."""

    def read_answer(self, status: int, headers: Mapping[str, str], body: bytes) -> Iterator[Chunk]:
        """The chunks of a provider's answer, plain or streamed, which `Joiner` makes a Response.

        `headers` have lower-case names, and `body` is all that arrived, uncompressed. A failure
        raises ModelError with its status, code and retry_after. So does an error inside a stream,
        after the chunks before it. For a stream that is cut short, the error has no status.
        """
        raise NotImplementedError(json.dumps(status))
