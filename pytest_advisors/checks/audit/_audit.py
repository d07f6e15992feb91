"""`audit` and `assert_sound`."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Unpack

from pytest_advisors.checks._dropped_result import warn_if_dropped
from pytest_advisors.checks.audit._blame import blamed
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._learning import learn
from pytest_advisors.checks.audit._opponent import Opponent
from pytest_advisors.checks.audit._options import AuditOptions, Build, laws_of, setup_of
from pytest_advisors.checks.audit._report import Audit
from pytest_advisors.checks.audit._stage import Stage
from pytest_advisors.checks.audit._stories import stories_for
from pytest_advisors.checks.audit._surroundings import surroundings
from pytest_advisors.checks.audit._telling import finding_of, in_brief, pasted_test
from pytest_advisors.checks.audit._trial import Case, Trial
from pytest_advisors.checks.audit._turn import read_story
from pytest_advisors.checks.audit.doubts import doubts
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.tracing._listeners import audit_readers, note_own_model
from pytest_advisors.values._errors import did_you_mean
from pytest_advisors.values._vain_comparisons import CheckedList
from pytest_advisors.values._value import one_or_many
from pytest_advisors.values._weak_tests import warn_the_checks_caller
from pytest_advisors.wire._guard import NetworkGuard
from pytest_advisors.wire._interception import FakeLlmApi
from pytest_advisors.wire._provider import FakeProvider

__tracebackhide__ = True

_MOST_OTHERS = 6


def assert_sound(build: Build, **options: Unpack[AuditOptions]) -> Audit:
    """Runs `audit(build, **options)`, and raises AssertionError if it finds a fault."""
    result = audit(build, **options)
    if not result:
        raise AssertionError(str(result))
    return result


def audit(build: Build, **options: Unpack[AuditOptions]) -> Audit:
    """Plays the user and the model of a chat application, and checks laws that sound ones keep.

    Meanwhile the providers' SDKs are answered by the audit, and the network guard is on.

    Args:
        build: Takes the model. Returns a new ChatClient, ChatApp or framework's agent.
        **options: Any of `AuditOptions`, such as `call_tools` or `allow`.
    """
    if not (result := audit_through(FakeLlmApi, build, options, partial(pasted_test, options))):
        warn_if_dropped("audit", result, "assert_sound(...)")
    return result


def audit_through(
    serve: Callable[[FakeChatModel], AbstractContextManager[FakeProvider]],
    build: Build,
    options: AuditOptions,
    reproduction: Callable[[Case], str],
) -> Audit:
    note_own_model("The audit")
    habits, opponent = Habits(setup_of(build, options)), Opponent()
    laws = laws_of(options, habits.setup.waived)
    with (
        NetworkGuard(one_or_many(options.get("allow_hosts", "loopback"), str)) as guard,
        serve(opponent.wire_model) as provider,
        surroundings(opponent, habits.setup),
        Stage(opponent, provider, guard, habits) as stage,
    ):
        trial = Trial(stage, laws, options.get("seconds", 300 * max(1, options.get("depth", 1))))
        _hold(trial, stage, options)
        findings = [
            finding_of(case, blamed(case, partial(trial.breaks, case)), reproduction(case))
            for case in trial.cases.values()
        ]
    unseen = [name for name in habits.setup.named_tools if name not in opponent.offered]
    if unseen and not (findings or "replay" in options):
        warnings.warn(f"The audit tried no such tool. {_never_offered(unseen)}", stacklevel=4)
    doubted = [] if findings or "replay" in options else doubts(habits, trial.judged)
    doubted += [*trial.doubts.values(), *opponent.doubts()]
    for doubt in () if findings else doubted:  # As an error, a doubt would hide the findings.
        warn_the_checks_caller(doubt)
    why = "the audit stopped before any turn tested it" if trial.stopped else None
    why = "these turns do not test it" if "replay" in options else why
    unchecked = {law.code: why or law.needs for law in laws if not trial.tested[law.code]}
    unchecked |= dict.fromkeys(habits.setup.waived, "it is allowed")
    unheld = {*trial.broken, *trial.cases, *unchecked}
    result = Audit(
        CheckedList(findings),
        {law.code: trial.tested[law.code] for law in laws if law.code not in unheld},
        {code: why for code, why in unchecked.items() if code not in trial.cases},
        (*_notes(habits, trial, unseen), *doubted),
        stage.plays,
        opponent.calls,
        trial.ran_out_of_time,
    )
    for reader in audit_readers[-1:]:
        reader(result)
    return result


def _hold(trial: Trial, stage: Stage, options: AuditOptions) -> None:
    replay = read_story(options["replay"]) if "replay" in options else None
    calm = learn(stage)
    if not stage.habits.first:
        trial.judge_unanswered(calm[0])
        return
    _require_offered(stage.habits)
    if replay:
        trial.judge(trial.played(replay), shrink=False)
    else:
        for play in calm:
            if not any(set(turn.events) & set(stage.habits.setup.avoided) for turn in play.story):
                trial.judge(play)
        stories = stories_for(stage.habits, options.get("seed", 0), options.get("depth", 1))
        trial.run(stories, options.get("first_only", False))


def _require_offered(habits: Habits) -> None:
    """A misspelled tool would go untested. One that is not like any may be offered later."""
    named = habits.setup.named_tools
    offered = [tool.name for tool in habits.first.prompt.tools] if habits.first else []
    for name in named:
        if name not in offered and (hint := did_you_mean(name, set(offered) - set(named), 0.8)):
            raise ValueError(f"call_tools names {name!r}, which the model is not offered.{hint}")


def _notes(habits: Habits, trial: Trial, unseen: list[str]) -> Iterator[str]:
    if habits.first:
        yield habits.description
    yield from (f"Caution, the framework itself: {each}" for each in trial.cautions.values())
    for case in trial.others()[:_MOST_OTHERS]:
        yield f"Also seen, perhaps from the same cause: {in_brief(case)}"
    if unseen:
        yield _never_offered(unseen)
    if avoided := habits.setup.avoided:
        yield f"Not played, as asked: {', '.join(avoided)}."
    if trial.stopped:
        yield f"{trial.stopped}."
    if trial.cases:
        yield "One fault can hide another, so audit again when it is mended."


def _never_offered(tools: list[str]) -> str:
    return f"Named in call_tools, but not offered to the model: {', '.join(tools)}."
