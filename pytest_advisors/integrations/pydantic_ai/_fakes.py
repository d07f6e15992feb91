"""pydantic-ai's own model type, on our fake."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelProfile,
    ModelResponse,
    ModelSettings,
    RequestUsage,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError
from pydantic_ai.messages import FinishReason, ModelResponseStreamEvent
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse

from pytest_advisors.fakes._model import FakeChatModel, checked_fake
from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.integrations.pydantic_ai._messages import prompt_of
from pytest_advisors.integrations.pydantic_ai._tracing import model_call
from pytest_advisors.values import _clock
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._parts import arguments_text
from pytest_advisors.values._requests import Prompt, Response

__tracebackhide__ = True

_SYSTEM = "pytest-advisors"
_FINISH_REASONS: dict[str | None, FinishReason] = {
    "tool_calls": "tool_call",
    "length": "length",
    "content_filter": "content_filter",
}


def chat_model(fake: FakeChatModel) -> Model:
    """A pydantic-ai model that answers from the fake's script, as do all its copies."""
    return _ScriptedModel(checked_fake(fake, "chat_model"))


class _ScriptedModel(Model):
    def __init__(self, fake: FakeChatModel) -> None:
        profile = ModelProfile(
            supports_json_schema_output=True,
            supports_json_object_output=True,
            supports_inline_system_prompts=True,
            supports_thinking=True,
        )
        super().__init__(profile=profile)
        self._fake = fake

    @property
    def model_name(self) -> str:
        return self._fake.name

    @property
    def system(self) -> str:
        return _SYSTEM

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        settings, parameters = self.prepare_request(model_settings, model_request_parameters)
        prompt = prompt_of(messages, settings, parameters)
        with _as_their_errors(), model_call(self.model_name, prompt, streams=False) as report:
            report(response := (await self._start(prompt, parameters)).whole())
        calls = [ToolCallPart(c.name, arguments_text(c), c.id) for c in response.tool_calls]
        return ModelResponse(
            [TextPart(response.text), *calls] if response.text else calls,
            usage=_usage(response),
            model_name=self.model_name,
            finish_reason=_FINISH_REASONS.get(response.finish_reason, "stop"),
        )

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        settings, parameters = self.prepare_request(model_settings, model_request_parameters)
        prompt = prompt_of(messages, settings, parameters)
        with _as_their_errors(), model_call(self.model_name, prompt, streams=True) as report:
            performance = await self._start(prompt, parameters)
            performance.raise_if_refused()
            yield _Stream(parameters, self.model_name, performance, report)

    async def _start(self, prompt: Prompt, parameters: ModelRequestParameters) -> PreparedReply:
        forced = [] if parameters.allow_text_output else [t.name for t in parameters.output_tools]
        return await self._fake._astart(prompt, [t for t in prompt.tools if t.name in forced])


@dataclass
class _Stream(StreamedResponse):
    _name: str
    _performance: PreparedReply
    _report: Any
    _began: datetime = field(default_factory=_clock.now)

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        parts, response = self._parts_manager, self._performance.response
        with _as_their_errors():
            for chunk in self._performance.chunks():
                if chunk.text:
                    for event in parts.handle_text_delta(vendor_part_id="text", content=chunk.text):
                        yield event
                for piece in chunk.tool_calls:
                    for event in parts.handle_tool_call_delta_events(
                        vendor_part_id=piece.index,
                        tool_name=piece.name,
                        args=piece.arguments,
                        tool_call_id=piece.id,
                    ):
                        yield event
        self._usage = _usage(response)
        self.finish_reason = _FINISH_REASONS.get(response.finish_reason, "stop")
        self._report(response)

    async def close_stream(self) -> None:
        """There is no connection to close."""

    @property
    def model_name(self) -> str:
        return self._name

    @property
    def provider_name(self) -> None:
        return None

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self._began


def _usage(response: Response) -> RequestUsage:
    usage = response.usage or Usage()
    return RequestUsage(input_tokens=usage.prompt_tokens, output_tokens=usage.completion_tokens)


@contextmanager
def _as_their_errors() -> Iterator[None]:
    """So that FallbackModel, and users' handlers, treat a failure as a real one."""
    try:
        yield
    except ModelError as error:
        if error.status:
            raise ModelHTTPError(error.status, _SYSTEM, str(error)) from error
        raise ModelAPIError(_SYSTEM, str(error)) from error
