"""pydantic-ai's own model type, on our fake."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic_ai import ModelMessage, ModelProfile, ModelResponse, ModelSettings, RequestUsage
from pydantic_ai._run_context import get_current_run_context
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models._tool_choice import resolve_tool_choice
from pydantic_ai.native_tools import SUPPORTED_NATIVE_TOOLS, AbstractNativeTool

from pytest_advisors.fakes._model import FakeChatModel, checked_fake
from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.integrations._frameworks.agent_trace import ModelCall
from pytest_advisors.integrations._frameworks.replies import USUAL_WINDOW, placed, prepared
from pytest_advisors.integrations.pydantic_ai._errors import SYSTEM, as_their_errors
from pytest_advisors.integrations.pydantic_ai._messages import message_faults, prompt_of
from pytest_advisors.integrations.pydantic_ai._replies import events_of, whole, without_parts
from pytest_advisors.integrations.pydantic_ai._tracing import model_call
from pytest_advisors.values import _clock
from pytest_advisors.values._conversation import prompt_tokens
from pytest_advisors.values._requests import Prompt

__tracebackhide__ = True

# Those of OpenAI. A search for tools stays local, so that a script can play it.
_HOSTED = ("web_search", "code_execution", "file_search", "mcp_server", "image_generation")
_PROFILE = ModelProfile(
    supports_json_schema_output=True,
    supports_json_object_output=True,
    supports_inline_system_prompts=True,
    supports_thinking=True,
    supports_image_output=True,
    supported_native_tools=frozenset(t for t in SUPPORTED_NATIVE_TOOLS if t.kind in _HOSTED),
)


def chat_model(fake: FakeChatModel, *, profile: ModelProfile | None = None) -> Model:
    """A pydantic-ai model that answers as its OpenAI model would from the fake's script.

    Args:
        fake: Has the script, which all copies of the model share, and records the prompts.
        profile: Entries for the model's profile, such as `supported_native_tools`. Its
            `context_window` is the one that the fake has now, or else 128,000.
    """
    window = checked_fake(fake, "chat_model").context_window or USUAL_WINDOW
    return _ScriptedModel(fake, _PROFILE | {"context_window": window} | (profile or {}))


class _ScriptedModel(Model):
    def __init__(self, fake: FakeChatModel, profile: ModelProfile) -> None:
        super().__init__(profile=profile)
        self._fake = fake

    @classmethod
    def supported_native_tools(cls) -> frozenset[type[AbstractNativeTool]]:
        """The profile narrows them."""
        return SUPPORTED_NATIVE_TOOLS

    @property
    def model_name(self) -> str:
        return self._fake.name

    @property
    def system(self) -> str:
        return SYSTEM

    async def count_tokens(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        settings, parameters = self.prepare_request(model_settings, model_request_parameters)
        return RequestUsage(input_tokens=prompt_tokens(prompt_of(messages, settings, parameters)))

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        settings, parameters = self.prepare_request(model_settings, model_request_parameters)
        prompt = prompt_of(messages, settings, parameters)
        with (
            as_their_errors(),
            model_call(self.model_name, prompt, get_current_run_context(), streams=False) as call,
        ):
            call.end(
                response := (await self._start(prompt, messages, settings, parameters)).whole()
            )
        return whole(response, self.model_name)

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
        with (
            as_their_errors(),
            model_call(self.model_name, prompt, run_context, streams=True) as call,
        ):
            answer = await self._start(prompt, messages, settings, parameters)
            answer.raise_if_refused()
            yield _Stream(parameters, self.model_name, answer, call)

    async def _start(
        self,
        prompt: Prompt,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> PreparedReply:
        choice = resolve_tool_choice(settings, parameters)  # It raises for unknown names.
        for fault in message_faults(messages):
            self._fake._reject(prompt, fault)
        outputs = [] if parameters.allow_text_output else [t.name for t in parameters.output_tools]
        answer = await prepared(self._fake, prompt, [t for t in prompt.tools if t.name in outputs])
        mode, names = choice if isinstance(choice, tuple) else (choice, parameters.tool_defs.keys())
        allowed = [] if mode == "none" else [t for t in prompt.tools if t.name in names]
        as_sent = {"type": "allowed_tools", "tools": [t.name for t in allowed]}
        if choice != "auto":
            restricted = prompt._with(options={"tool_choice": as_sent})
            self._fake._doubt(answer.reply, restricted, allowed if mode == "required" else ())
        return answer


@dataclass
class _Stream(StreamedResponse):
    _name: str
    _answer: PreparedReply
    _call: ModelCall
    _began: datetime = field(default_factory=_clock.now)

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        response = self._answer.response
        with as_their_errors():
            for index, chunk in placed(self._answer.chunks()):
                if response.finish_reason != "refusal":
                    self._call.pieces.append(chunk.text)
                    for event in events_of(chunk, index, self._parts_manager):
                        yield event
        ending = without_parts(response, self._name)
        self._usage_received = False
        self._add_usage(ending.usage, reported=response.usage is not None)
        self.finish_reason, self.provider_details = ending.finish_reason, ending.provider_details
        self._call.end(response)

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
