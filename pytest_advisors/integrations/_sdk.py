"""What the adapters share: the SDK's clients, the four modes, and errors."""

import asyncio
import inspect
import sys
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any, ClassVar, TypeVar

from pydantic import ValidationError

from pytest_advisors.engine._model import ChatModel
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True

T = TypeVar("T")


class StreamReader:
    """Reads one stream's events. The finish reason and usage wait for its end."""

    finish_reason: str | None = None
    usage: Usage | None = None

    @abstractmethod
    def read(self, event: Any) -> Chunk | None: ...

    def end(self) -> Chunk:
        if not self.finish_reason:
            raise ModelError("The stream ended without a finish reason, so the reply is cut short.")
        return Chunk(finish_reason=self.finish_reason, usage=self.usage)


class SdkChatModel(ChatModel):
    _sdk: Any
    _client_types: ClassVar[tuple[type, type]]
    _reader: ClassVar[type[StreamReader]]
    _stream_arguments: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        model: str,
        *,
        options: Mapping[str, Any] | None = None,
        client: Any = None,
        async_client: Any = None,
        **client_arguments: Any,
    ) -> None:
        if not isinstance(model, str):
            raise TypeError(f"{self.name} takes the model's name first; got {brief(model)}.")
        if (client or async_client) and client_arguments:
            raise TypeError(f"Give {', '.join(client_arguments)} to the client that you pass.")
        if client and hasattr(client, "__aenter__"):
            client, async_client = None, client
        self.name = model
        self._options = {"model": model, **(options or {})}
        self._builds_clients = not (client or async_client)
        self._client_arguments = client_arguments
        self._client, self._async_client = client, async_client
        self._by_loop: dict[asyncio.AbstractEventLoop, Any] = {}

    @abstractmethod
    def _create(self, client: Any) -> Callable[..., Any]: ...

    @abstractmethod
    def _conversation(self, prompt: Prompt) -> dict[str, Any]: ...

    @abstractmethod
    def _response(self, answer: Any) -> Response: ...

    def call(self, prompt: Prompt) -> Response:
        with self._as_model_errors():
            answer = self._send(self._sync(), prompt)
        return self._understood(self._response, answer)

    async def acall(self, prompt: Prompt) -> Response:
        if (client := self._async()) is None:
            return await super().acall(prompt)
        with self._as_model_errors():
            answer = await self._send(client, prompt)
        return self._understood(self._response, answer)

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        reader = self._reader()
        with self._as_model_errors(), self._send(self._sync(), prompt, stream=True) as events:
            for event in events:
                if chunk := self._understood(reader.read, event):
                    yield chunk
        yield reader.end()

    async def astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        if (client := self._async()) is None:
            chunks = self.stream(prompt)
            # Not closed here: after a cancellation a thread may still be reading it.
            while chunk := await asyncio.to_thread(next, chunks, None):
                yield chunk
            return
        reader = self._reader()
        with self._as_model_errors():
            async with await self._send(client, prompt, stream=True) as events:
                async for event in events:
                    if chunk := self._understood(reader.read, event):
                        yield chunk
        yield reader.end()

    def close(self) -> None:
        """Closes the connections of the sync client, if this model built it."""
        if self._builds_clients and self._client:
            self._client, built = None, self._client
            built.close()

    async def aclose(self) -> None:
        """Closes those of this event loop's async client too."""
        self.close()
        if built := self._by_loop.pop(asyncio.get_running_loop(), None):
            await built.close()

    def _send(self, client: Any, prompt: Prompt, stream: bool = False) -> Any:
        """Options that this SDK has no parameter for go into the body as they are."""
        create, arguments = self._create(client), self._arguments(prompt, stream)
        unknown = arguments.keys() - inspect.signature(create).parameters.keys()
        if extra := {name: arguments.pop(name) for name in sorted(unknown)}:
            arguments["extra_body"] = extra | arguments.get("extra_body", {})
        return create(**arguments)

    def _arguments(self, prompt: Prompt, stream: bool = False) -> dict[str, Any]:
        streaming = {**self._stream_arguments, "stream": True} if stream else {}
        options = {**streaming, **self._options, **prompt.options}
        if not stream:
            options.pop("stream_options", None)
        return {k: v for k, v in options.items() if v is not None} | self._conversation(prompt)

    def _sync(self) -> Any:
        # Built on first use, so that importing an application needs no API key.
        if self._client is None and self._builds_clients:
            self._client = self._client_types[0](**self._client_arguments)
        if self._client is None:
            raise TypeError("call() and stream() need a sync SDK client. Pass client= too.")
        return self._client

    def _async(self) -> Any:
        if not self._builds_clients:
            return self._async_client
        # A client's connections belong to the loop that opened them.
        loop = asyncio.get_running_loop()
        if (client := self._by_loop.get(loop)) is None:
            client = self._client_types[1](**self._client_arguments)
            alive = {each: kept for each, kept in self._by_loop.items() if not each.is_closed()}
            self._by_loop = alive | {loop: client}
        return client

    def _understood(self, read: Callable[[Any], T], answer: object) -> T:
        """The SDKs pass on whatever a server sends, a proxy's HTML page included."""
        try:
            return read(answer)
        except (AttributeError, LookupError, TypeError, ValidationError) as error:
            raise ModelError(
                f"{self.name} sent something that is no reply: {brief(answer, 200)}. "
                "Is the base URL right?"
            ) from error

    @contextmanager
    def _as_model_errors(self) -> Iterator[None]:
        try:
            yield
        except (self._sdk.APIError, JSONDecodeError, *_transport_errors()) as error:
            status = getattr(error, "status_code", 0)
            body = getattr(error, "body", None)
            detail = body.get("error", body) if isinstance(body, dict) else None
            message = detail.get("message") if isinstance(detail, dict) else None
            raise ModelError(
                f"{self.name} failed: {message or error}", status if status >= 400 else None
            ) from error


def _transport_errors() -> list[type[Exception]]:
    """Older SDKs let these through when a stream breaks."""
    return [sys.modules[name].TransportError for name in ("httpx", "httpx2") if name in sys.modules]
