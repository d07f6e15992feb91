"""The scripted chat model."""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from os import PathLike
from re import Pattern
from textwrap import indent
from typing import TYPE_CHECKING, Generic, NoReturn, Self, TypeVar

from pytest_advisors.engine._model import ChatModel
from pytest_advisors.engine._stepping import finish, resolved
from pytest_advisors.fakes._bans import evaded_bans
from pytest_advisors.fakes._forced_calls import as_forced_call, forced_tools
from pytest_advisors.fakes._own_code import caught_text, raise_scripted, reporting_mistakes
from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.fakes._replies import Reply, Step, as_step
from pytest_advisors.fakes._script import Condition, Rule, Script, describe
from pytest_advisors.fakes._weaknesses import idle_rules, misfit_calls, unlikely_moves
from pytest_advisors.tracing._drawing import count
from pytest_advisors.tracing._evidence import report, swallowed
from pytest_advisors.tracing._listeners import registered
from pytest_advisors.tracing._logs import log
from pytest_advisors.tracing._span import enclosing_spans
from pytest_advisors.values import _clock
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._conversation import (
    broken_tool_pair,
    count_tokens,
    estimate_tokens,
    prompt_tokens,
)
from pytest_advisors.values._encodable import encodable
from pytest_advisors.values._errors import (
    InvalidPrompt,
    ScriptExhausted,
    require_at_least,
)
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._tool import Tool
from pytest_advisors.values._transcript import excerpt
from pytest_advisors.values._vain_comparisons import CheckedList, calling_test

__tracebackhide__ = True

Model = TypeVar("Model", bound="FakeChatModel")

_watchers: "list[Callable[[FakeChatModel, Prompt | None], None]]" = []

_pauses: list[Callable[[Prompt], Awaitable[None]]] = []

_LISTED = 10
_RESPONSE = Response(message=Message.assistant())
_USAGE = Usage()
_NOTHING = nullcontext()


class FakeChatModel(ChatModel):
    """Answers from a script, in all four modes, and is as strict as a provider.

    A call takes the first matching rule, else the next scripted reply, else `default`.

    Args:
        *replies: The script, one reply for each call.
        default: The reply when nothing else is left.
        context_window: A prompt with more tokens than this raises InvalidPrompt.
    """

    _label = "FakeChatModel"
    _ended: tuple[str, set[threading.Thread]] | None = None
    """The finished test whose fixture this was, and the threads that it left running."""

    def __init__(
        self, *replies: object, default: object = None, context_window: int | None = None
    ) -> None:
        self.prompts: list[Prompt] = CheckedList()
        """Every prompt received, those of failed calls too."""
        self._script = Script()
        self._shared = Script()
        """The script as fixtures left it."""
        self._violations: list[AssertionError] = []
        self._mistakes: list[BaseException] = []
        self._unfinished_rules: list[Condition] = []
        self._preambles: list[str] = []
        self._unlikely: dict[str, str] = {}
        """Why a real model would not have replied so, once for each tool."""
        self._tool_calls_made = 0
        self._lock = threading.RLock()
        self.script(*replies)
        self.default = default
        self.context_window = context_window

    def __repr__(self) -> str:
        left = len(self._script.steps) - self._script.used
        return f"<{self._label}: {count(len(self.prompts), 'call')}, {left} scripted left>"

    # The first things that LangChain and pydantic-ai ask of a model. Type checkers need not know.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            hint = _needs_bridge("langchain") if name in ("bind", "bind_tools") else ""
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

        def __contains__(self, text):
            if calling_test(["__contains__"]):
                raise TypeError(
                    f"Search the prompts: any({text!r} in each for each in {self._label}.prompts)."
                )
            raise TypeError(f"A FakeChatModel is not a model's name{_needs_bridge('pydantic_ai')}")

    def __deepcopy__(self, memo: object) -> Self:
        """A framework that copies its model must not restart the script."""
        return self

    @property
    def default(self) -> object:
        """The reply when nothing else is left."""
        return self._script.default

    @default.setter
    def default(self, reply: object) -> None:
        self._script.default = None if reply is None else as_step(reply)

    @property
    def context_window(self) -> int | None:
        """A prompt with more tokens than this raises InvalidPrompt."""
        return self._script.context_window

    @context_window.setter
    def context_window(self, tokens: int | None) -> None:
        require_at_least(1, context_window=tokens)
        self._script.context_window = tokens

    def script(self, *replies: object) -> Self:
        """Adds `replies`, each for one call."""
        self._script.steps += [as_step(reply) for reply in replies]
        self._tell_watchers(None)
        return self

    def when(self, condition: Condition) -> "_RuleBuilder[Self]":
        """Starts a rule. Finish it with `.reply(...)`.

        The `condition` is text or a pattern in the last user message, or a test of the Prompt.
        """
        if not (isinstance(condition, str | Pattern) or callable(condition)):
            raise TypeError(f"when takes text, a re.Pattern or a function; got {condition!r}.")
        self._unfinished_rules.append(condition)
        return _RuleBuilder(self, condition)

    def load(self, path: str | PathLike[str]) -> Self:
        """Adds the script in the YAML or JSON file at `path`."""
        from pytest_advisors.fakes.files._script_file import read_script

        loaded = read_script(path)
        self.script(*loaded.steps)
        self._script.rules += loaded.rules
        self.default = loaded.default or self.default
        self.context_window = loaded.context_window or self.context_window
        return self

    def verify(self) -> None:
        """Fails for unused scripted replies, and for a violation or a reply function's mistake.

        It makes no difference if the application caught the error.
        """
        if problems := [*map(caught_text, swallowed(self._mistakes)[:1]), *self._problems()]:
            raise AssertionError("\n\n".join(problems))

    def call(self, prompt: Prompt) -> Response:
        return self._start(prompt).whole()

    async def acall(self, prompt: Prompt) -> Response:
        return (await self._astart(prompt)).whole()

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        yield from self._start(prompt).chunks()

    async def astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        for chunk in (await self._astart(prompt)).chunks():
            yield chunk

    def _start(self, prompt: Prompt) -> PreparedReply:
        step, tokens = self._take(prompt)
        reply = step if isinstance(step, Reply) else finish(self._run(step, prompt))
        self._note(reply, prompt, forced_tools(prompt) if prompt.tools else ())
        return self._prepare(reply, tokens)

    async def _astart(self, prompt: Prompt, forced: Sequence[Tool] = ()) -> PreparedReply:
        step, tokens = self._take(prompt)
        for pause in _pauses[-1:]:
            await pause(prompt)
        reply = step if isinstance(step, Reply) else await self._run(step, prompt)
        self._note(reply, prompt, forced or (forced_tools(prompt) if prompt.tools else ()))
        return self._prepare(self._forced(reply, prompt, forced) if forced else reply, tokens)

    def _forced(self, reply: Reply, prompt: Prompt, tools: Sequence[Tool]) -> Reply:
        return as_forced_call(reply, tools)

    def _note(self, reply: Reply, prompt: Prompt, forced: Sequence[Tool]) -> None:
        if reply.message.tool_calls:
            self._preambles.append(reply.message.text)
        self._doubt(reply, prompt, forced)

    def _doubt(self, reply: Reply, prompt: Prompt, forced: Sequence[Tool] = ()) -> None:
        if reply.message.tool_calls or forced or "tool_choice" in prompt.options:
            for tool, why in unlikely_moves(reply, prompt, forced, len(self.prompts)):
                self._unlikely.setdefault(tool, f"{self._label} {why}")

    def _take(self, prompt: Prompt) -> tuple[Step, int]:
        if not isinstance(prompt, Prompt):
            raise TypeError(
                f"A model takes a Prompt, not {type(prompt).__name__}. "
                "To send text, use ChatClient(model).call(text)."
            )
        self._require_a_running_test()
        tokens, limit = prompt_tokens(prompt), self._script.context_window
        fault = broken_tool_pair(prompt.messages)
        if limit and tokens > limit:
            fault = f"it has {tokens} tokens, and the context window is {limit}"
        self._tell_watchers(prompt)
        with self._lock:
            if fault:
                self._reject(prompt, fault)
            log(self.prompts, prompt)
            # A rule's condition may be a function.
            with reporting_mistakes(self._mistakes) if self._script.rules else _NOTHING:
                step = self._script.take(prompt)
            if step is None:
                self._violate(ScriptExhausted(self._exhausted(prompt)))
        return step, tokens

    def _retire(self, test: str) -> None:
        """Threads that the test left running may finish their work, at no other test's cost."""
        self._ended = test, set(threading.enumerate()) - {threading.current_thread()}

    def _require_a_running_test(self) -> None:
        if self._ended and threading.current_thread() not in self._ended[1]:
            error = AssertionError(
                f"This call went to the {self._label} of {self._ended[0]}, which has ended. "
                "The application kept that model, perhaps in a cached client. Build a new client "
                "for each test, or use client.override(model=...)."
            )
            report(error)
            raise error

    def _tell_watchers(self, prompt: Prompt | None) -> None:
        for watcher in tuple(_watchers):
            watcher(self, prompt)

    async def _run(self, step: Step, prompt: Prompt) -> Reply:
        while not isinstance(step, Reply):
            if isinstance(step, BaseException):
                raise_scripted(step, self._mistakes)
            with reporting_mistakes(self._mistakes):
                step = as_step(await resolved(step(prompt)))
        return step

    def _prepare(self, reply: Reply, tokens: int) -> PreparedReply:
        if reply.delay and _clock.advance:
            _clock.advance(reply.delay)
        message, usage = reply.message, reply.usage
        if message.tool_calls:
            calls = [call._with(id=call.id or self._new_id()) for call in message.tool_calls]
            message = message.model_copy(update={"tool_calls": tuple(calls)})
        if isinstance(usage, str):
            made = count_tokens((message,))
            usage = _USAGE._with(
                prompt_tokens=tokens,
                completion_tokens=made,
                total_tokens=tokens + made,
                reasoning_tokens=estimate_tokens(message.reasoning) if message.reasoning else 0,
            )
        reason = reply.finish_reason or ("tool_calls" if message.tool_calls else "stop")
        return PreparedReply(
            reply, _RESPONSE._with(message=message, usage=usage, finish_reason=reason)
        )

    def _new_id(self) -> str:
        with self._lock:
            self._tool_calls_made += 1
            return f"call_{self._tool_calls_made}"

    def _reject(self, prompt: Prompt, fault: str) -> NoReturn:
        log(self.prompts, prompt)
        self._violate(
            InvalidPrompt(
                f"{self._label} rejects call {len(self.prompts)}{_sender()}, as a provider would: "
                f"{fault}.\n{_section('Prompt', excerpt(prompt))}"
            )
        )

    def _violate(self, violation: AssertionError) -> NoReturn:
        self._violations.append(violation)
        report(violation)
        raise violation

    def _excuse(self, violation: AssertionError) -> None:
        self._violations[:] = [each for each in self._violations if each is not violation]

    def _exhausted(self, prompt: Prompt) -> str:
        scripted = len(self._script.steps)
        missed = [rule.explain_miss(prompt) for rule in self._script.rules]
        parts = [
            f"{self._label} has no reply for call {len(self.prompts)}{_sender()}.",
            f"Scripted replies: {scripted} given, 0 left." if scripted else "",
            _section("Rules that did not match", _listing(missed)) if missed else "",
            _section("Prompt", excerpt(prompt)),
            "Add a reply with .script(...), a rule with .when(...).reply(...), or a default.",
        ]
        return "\n".join(part for part in parts if part)

    def _problems(self, failure: BaseException | None = None) -> list[str]:
        """After a failure, only what it may hide: replies are bound to be left over."""
        violations = [each for each in self._violations if each is not failure]
        problems = [caught_text(each) for each in violations[:1]]
        if violations[1:]:
            problems.append(f"{count(len(violations) - 1, 'more call')} failed in such a way.")
        problems += [
            f"{self._label}.when({describe(each)}) made no rule. Add .reply(...) to it."
            for each in self._unfinished_rules
        ]
        return problems if failure else problems + self._leftovers()

    def _leftovers(self) -> list[str]:
        if not (left := self._script.steps[self._script.used :]):
            return []
        last = _section("Last prompt", excerpt(self.prompts[-1])) if self.prompts else ""
        return [
            f"{self._label} got {count(len(self.prompts), 'call')}, and left {len(left)} of "
            f"{len(self._script.steps)} scripted replies unused.\n"
            f"{_section('Unused', _listing([describe(each) for each in left]))}\n{last}".strip()
        ]

    def _weaknesses(self) -> list[str]:
        idle = idle_rules(self._label, self._script.rules, self.prompts)
        return [*self._slips(), *idle]

    def _slips(self) -> list[str]:
        """The weaknesses that count even if the script serves other tests too."""
        evaded = evaded_bans(self._label, self._script.rules, self.prompts)
        return [*self._unlikely.values(), *misfit_calls(self._label, self.prompts), *evaded]

    def _mark_as_shared(self) -> None:
        for rule in self._script.rules:
            rule.is_shared = True
        self._shared = self._script.copy()

    def _is_left_out(self) -> bool:
        """Whether the test's body gave it something to say, and nothing asked it."""
        now, shared = self._script, self._shared
        is_changed = now.default is not shared.default or len(now.rules) > len(shared.rules)
        return is_changed and not self.prompts

    def _checkpoint(self) -> Callable[[], None]:
        script, made = self._script.copy(), self._tool_calls_made
        prompts, violations = list(self.prompts), list(self._violations)
        mistakes, unfinished = list(self._mistakes), list(self._unfinished_rules)

        def restore() -> None:
            self._script, self._tool_calls_made = script.copy(), made
            self.prompts[:], self._violations[:] = prompts, violations
            self._mistakes[:], self._unfinished_rules[:] = mistakes, unfinished

        return restore


def _needs_bridge(integration: str) -> str:
    return (
        ". Give the agent chat_model(fake_model), with chat_model from "
        f"pytest_advisors.integrations.{integration}."
    )


def checked_fake(fake: object, taker: str) -> FakeChatModel:
    if not isinstance(fake, FakeChatModel):
        raise TypeError(f"{taker} takes a FakeChatModel, such as fake_model; got {fake!r}.")
    return fake


class _RuleBuilder(Generic[Model]):
    def __init__(self, model: Model, condition: Condition) -> None:
        self._model = model
        self._condition = condition

    def reply(self, first: object, /, *later: object) -> Model:
        """The rule's replies, one for each matching call. The last one repeats."""
        steps = tuple(as_step(reply) for reply in (first, *later))
        self._model._script.rules.append(Rule(self._condition, steps))
        with suppress(ValueError):
            self._model._unfinished_rules.remove(self._condition)
        return self._model


def watching(
    watcher: Callable[[FakeChatModel, Prompt | None], None],
) -> AbstractContextManager[None]:
    """Tells `watcher` of every fake model as it is scripted, and with each prompt that it gets."""
    return registered(_watchers, watcher)


def pausing(pause: Callable[[Prompt], Awaitable[None]]) -> AbstractContextManager[None]:
    """Every fake model awaits `pause` before an async reply, as a real one lets other tasks run."""
    return registered(_pauses, pause)


def _sender() -> str:
    names = [span.name for span in enclosing_spans() if span.kind == "advisor" and not span.skipped]
    if not names:
        return ""
    path = f" ({' > '.join(reversed(names))})" if names[1:] else ""
    return encodable(f", made by {names[0]}{path}")


def _section(title: str, body: str) -> str:
    return f"{title}:\n{indent(body, '  ')}"


def _listing(lines: list[str]) -> str:
    more = [f"… and {len(lines) - _LISTED} more"] if lines[_LISTED:] else []
    return "\n".join(lines[:_LISTED] + more)
