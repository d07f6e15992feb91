"""`audit` and `assert_sound`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any, TypedDict, Unpack

from pytest_advisors.checks._finding import Finding
from pytest_advisors.checks.audit._blame import blamed
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._law import Broken, Law
from pytest_advisors.checks.audit._learning import learn
from pytest_advisors.checks.audit._opponent import Opponent
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.checks.audit._report import Audit
from pytest_advisors.checks.audit._setup import Setup
from pytest_advisors.checks.audit._stage import Stage
from pytest_advisors.checks.audit._stories import drawn_stories, fixed_stories
from pytest_advisors.checks.audit._surroundings import surroundings
from pytest_advisors.checks.audit._telling import finding_of
from pytest_advisors.checks.audit._trial import Case, Trial
from pytest_advisors.checks.audit._turn import read_story
from pytest_advisors.checks.audit.laws import LAWS
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._replies import Reply, as_step
from pytest_advisors.values._errors import did_you_mean, require_at_least
from pytest_advisors.values._transcript import brief
from pytest_advisors.values._value import one_or_many
from pytest_advisors.wire._guard import NetworkGuard
from pytest_advisors.wire._interception import FakeLlmApi
from pytest_advisors.wire._provider import FakeProvider

__tracebackhide__ = True

Build = Callable[[FakeChatModel], object]
_STORIES_PER_DEPTH = 20
_NOT_IN_A_REPLAY = ("depth", "seed", "seconds", "replay")


class AuditOptions(TypedDict, total=False):
    """What `audit` and `assert_sound` take, beside `build`.

    Attributes:
        call_tools: The names of the real tools that may run, or True for all of them.
        allow: The codes of laws that the design breaks on purpose.
        arguments: Keyword arguments for every call. Give a list of two for two tenants.
        turns: Sample questions that reach the application's own branches.
        replies: Sample replies that do, in any form that a script takes but a function.
        blocked: Words that must keep a question from the model.
        secrets: Text that must reach neither the model nor the caller, whoever says it.
        laws: Functions of your own. Each gets a finished `Play`, and asserts on its `turns`.
        depth: Each step of it adds 20 generated conversations to the fixed ones. The default is 1.
        seed: Chooses the generated conversations.
        seconds: The audit stops after this long. The default is 300 for each step of depth.
        timeout: A turn that does nothing for this many seconds has hung. The default is 10.
        allow_hosts: What the application may connect to. The default is "loopback".
        replay: Plays only these turns. A finding's `reproduction` lists them.
    """

    call_tools: Iterable[str] | bool
    allow: Iterable[str]
    arguments: Mapping[str, Any] | Sequence[Mapping[str, Any]]
    turns: Iterable[str]
    replies: Iterable[object]
    blocked: Iterable[str]
    secrets: Iterable[str]
    laws: Iterable[Callable[[Play], object]]
    depth: int
    seed: int
    seconds: float
    timeout: float
    allow_hosts: Iterable[str]
    replay: Iterable[Mapping[str, Any]]


def assert_sound(build: Build, **options: Unpack[AuditOptions]) -> Audit:
    """Runs `audit` with the same arguments, and raises AssertionError if it finds a fault."""
    result = audit(build, **options)
    if not result:
        raise AssertionError(str(result))
    return result


def audit(build: Build, **options: Unpack[AuditOptions]) -> Audit:
    """Plays the user and the model of a chat application, and checks laws that sound ones keep.

    Meanwhile the providers' SDKs are answered by the audit, and the network guard is on.

    Args:
        build: Takes the model. Returns a new ChatClient, ChatApp, or LangChain or pydantic-ai agent.
        **options: Any of `AuditOptions`, such as `call_tools` or `allow`.
    """
    return audit_through(FakeLlmApi, build, options)


def audit_through(
    serve: Callable[[FakeChatModel], AbstractContextManager[FakeProvider]],
    build: Build,
    options: AuditOptions,
) -> Audit:
    setup, opponent = _setup(build, options), Opponent()
    laws, waived = _laws(options)
    depth = options.get("depth", 1)
    replay = read_story(options["replay"]) if "replay" in options else None
    with ExitStack() as stack:
        guard = NetworkGuard(one_or_many(options.get("allow_hosts", "loopback"), str))
        stack.enter_context(guard)
        provider = stack.enter_context(serve(opponent.wire_model))
        stack.enter_context(surroundings(opponent, setup))
        stage = stack.enter_context(Stage(opponent, provider, habits := Habits(setup)))
        trial = Trial(stage, laws, options.get("seconds", 300 * max(1, depth)))
        calm = learn(stage)
        if guard.attempts:
            raise guard.attempts[0]
        assert habits.target
        modes = habits.target.app.modes
        if not habits.first:
            _judge_the_unanswered(trial, calm[0])
        elif replay:
            trial.judge(trial.played(replay), shrink=False)
        else:
            for play in calm:
                trial.judge(play)
            drawn = drawn_stories(habits, modes, options.get("seed", 0), depth * _STORIES_PER_DEPTH)
            trial.run([*fixed_stories(habits, modes), *drawn])
        if guard.attempts:
            raise guard.attempts[0]
        findings = [_finding(trial, case, options) for case in trial.cases.values()]
    untested = {law.code: law.needs for law in laws if not trial.tested[law.code]}
    return Audit(
        findings,
        {
            law.code: trial.tested[law.code]
            for law in laws
            if law.code not in {*trial.cases, *untested}
        },
        untested | dict.fromkeys(waived, "it is allowed"),
        tuple(_notes(habits, trial)),
        stage.plays,
        opponent.calls,
    )


def _finding(trial: Trial, case: Case, options: AuditOptions) -> Finding:
    repeated = {name: value for name, value in options.items() if name not in _NOT_IN_A_REPLAY}
    return finding_of(case, blamed(case, partial(trial.breaks, case)), repeated)


def _judge_the_unanswered(trial: Trial, play: Play) -> None:
    """An application that gives no answer when all is calm is no pass, whatever is allowed."""
    trial.judge(play, shrink=False)
    turn = play.turns[0]
    if not turn.calls and not turn.stuck and not turn.refused:
        what = f"The application never asked the model: the caller got {brief(turn.error or turn.delivered)}."
        fix = (
            "Give it the `model` that build gets, or let it call a provider's SDK. If it answers "
            "only some questions, give one in turns=[...]. Pass what a call needs in arguments=."
        )
        trial.cases = {
            "question-arrives": Case(
                Law("question-arrives", ()), lambda _: iter(()), Broken(turn, what, fix), play
            )
        }
    elif not trial.cases or "answer-arrives" in trial.cases:
        what = f"No reply of the model's reached the caller, who got {brief(turn.error or turn.delivered)}."
        fix = "If the application wants replies of some form, give one in replies=[...]."
        trial.cases = {
            "answer-arrives": Case(
                Law("answer-arrives", ()), lambda _: iter(()), Broken(turn, what, fix), play
            )
        }


def _notes(habits: Habits, trial: Trial) -> Iterator[str]:
    if habits.first:
        yield habits.description
    if trial.stopped:
        yield f"{trial.stopped}."
    if trial.cases:
        yield "One fault can hide another, so audit again when it is mended."


def _setup(build: Build, options: AuditOptions) -> Setup:
    for name in options.keys() - AuditOptions.__annotations__.keys():
        hint = did_you_mean(name, AuditOptions.__annotations__)
        raise TypeError(
            f"audit() has no argument {name!r}.{hint or ' Call arguments go in arguments=.'}"
        )
    if not callable(build):
        raise TypeError(
            "audit() takes a function that builds a new application on the model that it is "
            f"given, as in audit(lambda model: ChatClient(model, advisors())); got {brief(build)}."
        )
    require_at_least(0, depth=options.get("depth"))
    tools, arguments = options.get("call_tools", False), options.get("arguments") or {}
    given = options.get("replies", ())
    replies = [as_step(each) for each in ([given] if isinstance(given, str | Mapping) else given)]
    if not all(isinstance(each, Reply) for each in replies):
        raise TypeError("replies takes text, JSON, reply(...) or tool_call(...), not a function.")
    return Setup(
        build,
        tools if isinstance(tools, bool) else one_or_many(tools, str),
        (arguments,) if isinstance(arguments, Mapping) else tuple(arguments),
        one_or_many(options.get("turns", ()), str),
        tuple(each for each in replies if isinstance(each, Reply)),
        one_or_many(options.get("blocked", ()), str),
        one_or_many(options.get("secrets", ()), str),
        options.get("timeout", 10),
    )


def _laws(options: AuditOptions) -> tuple[list[Law], tuple[str, ...]]:
    laws = [*LAWS, *map(_own_law, options.get("laws", ()))]
    codes, waived = [law.code for law in laws], one_or_many(options.get("allow", ()), str)
    for code in (each for each in waived if each not in codes):
        raise ValueError(
            f"There is no law {code!r}.{did_you_mean(code, codes)} The laws: {', '.join(codes)}."
        )
    return [law for law in laws if law.code not in waived], waived


def _own_law(function: Callable[[Play], object]) -> Law:
    def check(play: Play) -> Iterator[Broken | None]:
        try:
            what = "It returned False." if function(play) is False else None
        except AssertionError as error:
            what = str(error).partition("\n")[0] or "Its assertion failed."
        fix = (function.__doc__ or f"See {function.__name__}.").strip()
        yield Broken(play.turns[-1], what, fix) if what else None

    return Law(function.__name__.strip("_<>").replace("_", "-"), (check,))
