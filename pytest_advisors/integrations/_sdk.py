"""What the adapters share: the SDK's clients, the four modes, and errors."""

import asyncio
import inspect
import sys
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any, ClassVar, TypeAlias, cast

from pytest_advisors.engine._model import ChatModel
from pytest_advisors.providers._codec import Codec, no_reply
from pytest_advisors.providers._errors import read_error
from pytest_advisors.providers._json import mapping
from pytest_advisors.providers._reader import Reader
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._output import OUTPUT_SCHEMA
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True


ByLoop: TypeAlias = dict[asyncio.AbstractEventLoop, tuple[Any, AsyncGenerator[None, None]]]


_CLOSED_LOOP = (
    "the connections of the async client that it was given belong to an event loop that has "
    "closed. Give it a new client for each loop, or only a sync client, or let it build its own."
)


class SdkChatModel(ChatModel):
    _sdk: Any
    _codec: ClassVar[Codec]
    _client_types: ClassVar[tuple[type, type]]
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
        """Makes no request and builds no client yet.

        Args:
            model: The provider's name for the model.
            options: What goes into every request, under the prompt's own options.
            client: An SDK client of your own. With no `async_client`, it serves every mode.
            async_client: An async one of your own, for one event loop.
            **client_arguments: For the clients that it builds, such as `base_url` and `api_key`.
        """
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
        self._by_loop: ByLoop = {}

    @abstractmethod
    def _create(self, client: Any) -> Callable[..., Any]: ...

    @abstractmethod
    def _conversation(self, prompt: Prompt, hosted: list[Any]) -> dict[str, Any]:
        """The messages and the tools: the prompt's, and those that the options give."""

    @abstractmethod
    def _native_output(self, schema: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
        """The options that have the provider hold its reply to the schema."""

    def _reader(self, events: Any) -> Reader:
        return self._codec.reader()

    def call(self, prompt: Prompt) -> Response:
        with self._as_model_errors():
            return self._response_in(self._send(self._sync(), prompt))

    async def acall(self, prompt: Prompt) -> Response:
        if (client := await self._async()) is None:
            return await super().acall(prompt)
        with self._as_model_errors():
            return self._response_in(await self._send(client, prompt))

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        with self._as_model_errors(), self._send(self._sync(), prompt, stream=True) as events:
            reader = self._reader(events)
            for event in events:
                yield from self._chunks_in(reader, event)
        yield from reader.end()

    async def astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        if (client := await self._async()) is None:
            chunks = self.stream(prompt)
            # Not closed here: after a cancellation a thread may still be reading it.
            while chunk := await asyncio.to_thread(next, chunks, None):
                yield chunk
            return
        with self._as_model_errors():
            async with await self._send(client, prompt, stream=True) as events:
                reader = self._reader(events)
                async for event in events:
                    for chunk in self._chunks_in(reader, event):
                        yield chunk
        for chunk in reader.end():
            yield chunk

    def close(self) -> None:
        """Closes the connections of the sync client, if this model built it."""
        if self._builds_clients and self._client:
            self._client, built = None, self._client
            built.close()

    async def aclose(self) -> None:
        """Closes those of this event loop's async client too."""
        self.close()
        if built := self._by_loop.get(asyncio.get_running_loop()):
            await built[1].aclose()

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
        if schema := options.pop(OUTPUT_SCHEMA, None):
            options |= self._native_output(schema, options)
        offered = {tool.name for tool in prompt.tools}
        hosted = [each for each in options.get("tools") or () if _name_of(each) not in offered]
        options |= self._conversation(prompt, hosted)
        if not options["tools"]:
            # A round with no tools, such as a summary's, is refused if it has their settings.
            options |= dict.fromkeys(("tools", "tool_choice", "parallel_tool_calls"))
        return {name: value for name, value in options.items() if value is not None}

    def _sync(self) -> Any:
        # Built on first use, so that importing an application needs no API key.
        if self._client is None and self._builds_clients:
            self._client = self._client_types[0](**self._client_arguments)
        if self._client is None:
            raise TypeError("call() and stream() need a sync SDK client. Pass client= too.")
        return self._client

    async def _async(self) -> Any:
        """None means that the sync client serves, on a thread."""
        if not self._builds_clients:
            return self._async_client
        if http_client := self._client_arguments.get("http_client"):
            is_async = hasattr(http_client, "__aenter__")
            return self._client_types[1](**self._client_arguments) if is_async else None
        # A client's connections belong to the loop that opened them.
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for closed in [each for each in self._by_loop.copy() if each.is_closed()]:
                self._by_loop.pop(closed, None)
            client = self._client_types[1](**self._client_arguments)
            self._by_loop[loop] = client, _closer(client, self._by_loop)
            await anext(self._by_loop[loop][1])
        return self._by_loop[loop][0]

    def _response_in(self, answer: object) -> Response:
        with self._understanding(answer):
            return self._codec.reader().response(_plain(answer))

    def _chunks_in(self, reader: Reader, event: object) -> list[Chunk]:
        with self._understanding(event):
            return list(reader.read(_plain(event)))

    @contextmanager
    def _understanding(self, answer: object) -> Iterator[None]:
        """The SDKs pass on whatever a server sends, a proxy's HTML page included."""
        try:
            yield
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise no_reply(self.name, answer) from error
        except ModelError as error:
            raise self._named(error) from None

    @contextmanager
    def _as_model_errors(self) -> Iterator[None]:
        try:
            yield
        except (self._sdk.APIError, JSONDecodeError, RuntimeError, *_transport_errors()) as error:
            if "Event loop is closed" in str(error.__cause__ or error):
                raise self._named(ModelError(_CLOSED_LOOP)) from error
            if isinstance(error, RuntimeError):
                raise
            status, body = getattr(error, "status_code", 0), getattr(error, "body", None)
            # An error inside a stream has the stream's status, or none.
            failed, headers = (
                (status, cast(Any, error).response.headers) if status >= 400 else (None, {})
            )
            said = body if isinstance(body, dict | list) else str(error)
            raise self._named(
                read_error(said, failed, headers, self._codec.reader.statuses)
            ) from error

    def _named(self, error: ModelError) -> ModelError:
        error.args = (f"{self.name} failed: {error}",)
        return error


async def _closer(client: Any, by_loop: ByLoop) -> AsyncGenerator[None, None]:
    """A loop closes its open generators as it shuts down: the last chance to close the client."""
    loop = asyncio.get_running_loop()
    try:
        yield
    finally:
        by_loop.pop(loop, None)
        await client.close()


def _plain(answer: Any) -> Any:
    """The JSON that the SDK made its object of."""
    return answer.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)


def _name_of(tool: Any) -> object:
    return mapping(mapping(tool).get("function") or tool).get("name")


def _transport_errors() -> list[type[Exception]]:
    """Older SDKs let these through when a stream breaks."""
    return [sys.modules[name].TransportError for name in ("httpx", "httpx2") if name in sys.modules]
