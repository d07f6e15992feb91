"""Builds a client and plays the conversation on it, once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, cast

from pytest_advisors.checks._app_caller import (
    AppCaller,
    Misuse,
    answering_sdks,
    sdks_are_looked_after,
    takes_a_model,
)
from pytest_advisors.checks._bridges import AgentTurn, Caller, bridge_of, described, is_agent
from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.checks._mode_caller import ModeCaller
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.checks.parity._arguments import containers_copied
from pytest_advisors.checks.parity._outcome import Outcome
from pytest_advisors.client import ChatClient
from pytest_advisors.engine._run import MODES, Mode
from pytest_advisors.fakes._model import FakeChatModel, watching
from pytest_advisors.fakes._prepared_reply import Cutter, recutting
from pytest_advisors.fakes._replies import Step
from pytest_advisors.providers._protocol import Embeddings
from pytest_advisors.tracing._evidence import collecting_evidence, swallowed
from pytest_advisors.tracing._listeners import note_own_model, observing
from pytest_advisors.tracing._span import enclosing_spans
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._foreign import foreign_advice
from pytest_advisors.values._json_text import map_text
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import transcript
from pytest_advisors.wire._embeddings import watching_embeddings
from pytest_advisors.wire._provider import asked_model

__tracebackhide__ = True

_UNSCRIPTED_REPLY = "Here is the answer.\nIt has two lines, and ends without a full stop"


class Play(NamedTuple):
    way: str
    cutter: Cutter | None
    ways: dict[str, Mode]
    """All the ways to call this client that were asked for, by the names that its users know."""
    outcomes: list[Outcome]
    evidence: list[BaseException]
    used: int
    """How many scripted replies, those of rules too, were given."""
    unused: list[Step]
    sees_the_model: bool
    """Whether a call to the model could not have gone unnoticed."""
    asked_a_fake: bool
    weaknesses: list[str]
    embedded: set[tuple[str, str]]
    """Each text that an SDK sent for embedding, after the name of its model."""


class Player(NamedTuple):
    build: Callable[..., Any]
    turns: Sequence[Any]
    arguments: dict[str, Any]
    modes: Sequence[str] | None
    loop: OwnLoop
    copies_arguments: bool = False

    def play(self, way: str | None = None, cutter: Cutter | None = None) -> Play:
        """With no `way`, it takes the one that the others are held against."""
        if self.copies_arguments:
            own = self._replace(arguments=containers_copied(self.arguments), copies_arguments=False)
            return own.play(way, cutter)
        seen = _Fakes()
        embeddings: list[Embeddings] = []
        with collecting_evidence() as evidence, watching(seen.note), self._built() as client:
            callers = self._callers(client)
            way = way or next(iter(callers))
            with recutting(cutter), watching_embeddings(embeddings.append):
                outcomes = [self._outcome(callers[way], client, each, seen) for each in self.turns]
        scripts = [fake._script for fake in seen.fakes]
        return Play(
            way,
            cutter,
            {name: caller.mode for name, caller in callers.items()},
            outcomes,
            swallowed(evidence),
            used=sum(each.used + sum(rule.matched for rule in each.rules) for each in scripts),
            unused=[step for each in scripts for step in each.steps[each.used :]],
            sees_the_model=bool(scripts) or isinstance(client, ChatClient | ChatApp),
            asked_a_fake=any(fake.prompts for fake in seen.fakes),
            weaknesses=[each for fake in seen.fakes for each in _weaknesses_of(fake)],
            embedded={(_embedder(each), text) for each in embeddings for text in each.texts},
        )

    @contextmanager
    def _built(self) -> Iterator[object]:
        with ExitStack() as stack:
            if takes_a_model(self.build):
                note_own_model("assert_stream_parity")
                stack.enter_context(answering_sdks(model := FakeChatModel()))
                client = self.build(model)
                if not (model._script.steps or model._script.rules or model.default):
                    model.default = _UNSCRIPTED_REPLY
            elif isinstance(client := self.build(), ChatApp) and not sdks_are_looked_after():
                stack.enter_context(answering_sdks(FakeChatModel(default=_UNSCRIPTED_REPLY)))
            yield client

    def _callers(self, client: object) -> dict[str, Caller]:
        """Those that `modes` asks for, with one that does not stream first."""
        callers = _callers(client, self.loop)
        known = dict.fromkeys([*(each.mode for each in callers.values()), *callers])
        for mode in self.modes or ():
            if mode not in known:
                raise ValueError(f"modes has {mode!r}, but this one runs as {', '.join(known)}.")
        chosen = {
            way: caller
            for way, caller in callers.items()
            if self.modes is None or way in self.modes or caller.mode in self.modes
        }
        calls = [way for way, caller in chosen.items() if not caller.mode.endswith("stream")]
        if len(chosen) == len(calls) < 2:
            raise ValueError(
                "Parity needs a stream, or two modes to compare; "
                f"it has {', '.join(chosen) or 'none'}."
            )
        return {way: chosen[way] for way in calls[:1]} | chosen

    def _outcome(self, caller: Caller, client: object, turn: object, seen: "_Fakes") -> Outcome:
        traces: list[Trace] = []
        error = None
        seen.start_a_turn()
        with observing(traces.append):
            try:
                caller(client, turn, **self.arguments)
            except Misuse:
                raise
            except Exception as caught:
                error = caught
        trace, prompts = traces[0] if traces else None, seen.prompts
        delivered, beside = caller.delivered, getattr(caller, "last_turn", AgentTurn())
        untraced: list[Prompt] = seen.untraced if isinstance(caller, ModeCaller) else []
        if isinstance(caller, AppCaller):
            prompts = [_without(caller.conversation_id, prompt) for prompt in prompts]
            delivered = delivered.replace(caller.conversation_id, "parity")
        elif trace and not beside.has_untraced_model:
            prompts = [span.input.prompt for span in trace.spans if span.kind == "model"]
        is_app = isinstance(caller, AppCaller)
        # A framework's own test model fills a stream's response in another way.
        fields = beside.response_fields if seen.prompts else None
        return Outcome(
            caller.mode,
            delivered,
            caller._reasoning if isinstance(caller, ModeCaller) else beside.reasoning,
            error,
            trace,
            prompts,
            untraced,
            [] if is_app else sorted(map(transcript, seen.prompts)),
            is_app,
            seen.preamble,
            beside.is_paused,
            None if error else beside.state or fields,
        )


class _Fakes:
    def __init__(self) -> None:
        self.fakes: dict[FakeChatModel, None] = {}
        self.start_a_turn()

    def start_a_turn(self) -> None:
        self.prompts: list[Prompt] = []
        self.untraced: list[Prompt] = []
        self._earlier = {fake: len(fake._preambles) for fake in self.fakes}

    @property
    def preamble(self) -> str:
        """What the fakes said in this turn as they asked for tools."""
        said = (fake._preambles[self._earlier[fake] :] for fake in self.fakes)
        return "".join(map("".join, said))

    def note(self, fake: FakeChatModel, prompt: Prompt | None) -> None:
        self.fakes[fake] = None
        self._earlier.setdefault(fake, len(fake._preambles))
        if not prompt:
            return
        if name := asked_model.get():
            prompt = prompt._with(options={**prompt.options, "model": name})
        self.prompts.append(prompt)
        if not any(span.kind == "model" for span in enclosing_spans()):
            self.untraced.append(prompt)


def _embedder(asked: Embeddings) -> str:
    return f"{asked.model} ({asked.dimensions} dimensions)"


def _callers(client: object, loop: OwnLoop) -> dict[str, Caller]:
    if isinstance(client, ChatClient):
        return {mode: cast(Caller, ModeCaller(mode, loop)) for mode in MODES}
    if isinstance(client, ChatApp):
        return {mode: AppCaller(mode, loop) for mode in client._modes}
    if is_agent(client) and (bridge := bridge_of(client)):
        return bridge.callers(loop)
    raise TypeError(
        f"build_client must return a ChatClient or an agent, not {described(client)}."
        + (foreign_advice(client) or " For any other chat code, return a ChatApp.")
    )


def _without(conversation_id: str, prompt: Prompt) -> Prompt:
    """Each play of a ChatApp has an id of its own, which must not count as a difference."""

    def cleaned(value: Any) -> Any:
        return map_text(value, lambda text: text.replace(conversation_id, "parity"))

    messages = tuple(each.with_text(cleaned(each.text)) for each in prompt.messages)
    return prompt._with(messages=messages, options=cleaned(prompt.options))


def _weaknesses_of(fake: FakeChatModel) -> list[str]:
    """A builder may serve several tests, so idle rules count only if all are idle."""
    is_used = any(rule.matched for rule in fake._script.rules)
    return fake._slips() if is_used else fake._weaknesses()
