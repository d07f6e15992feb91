"""Plays the stories, holds each play to the laws, and shrinks the ones that break a law."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from pytest_advisors.checks.audit._errors import is_crash
from pytest_advisors.checks.audit._events import NARROW_EVENTS
from pytest_advisors.checks.audit._law import Broken, Check, Law
from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.checks.audit._shrinking import shortest
from pytest_advisors.checks.audit._stage import Stage
from pytest_advisors.checks.audit._stories import only_laws_for
from pytest_advisors.checks.audit._turn import Story
from pytest_advisors.tracing._listeners import Progress
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True


class Case(NamedTuple):
    law: Law
    check: Check
    broken: Broken
    play: Play


def _kind(case: Case) -> tuple[Check, type]:
    return case.check, type(case.broken.turn.error if is_crash(case.broken.turn) else None)


def _fault(check: Check, play: Play) -> Broken | None:
    """A doubt is none, so a story that shrank to one would no longer fail."""
    return next((each for each in check(play) if each and not each.may_be_meant), None)


class Trial:
    def __init__(self, stage: Stage, laws: Iterable[Law], seconds: float) -> None:
        self.tested: Counter[str] = Counter()
        self.cases: dict[str, Case] = {}
        self._seen: dict[tuple[Check, type], Case] = {}
        """The shortest case of each check, and of each kind of crash."""
        self.judged: list[Play] = []
        self.ran_out_of_time = False
        self.cautions: dict[str, str] = {}
        self.doubts: dict[str, str] = {}
        self.stopped: str | None = None
        """Why not every story was played."""
        self._stage, self._laws = stage, list(laws)
        self._deadline = time.monotonic() + seconds
        self._explained: set[str] = set()
        self._plays: dict[Story, Play] = {}

    def run(self, stories: list[Story], first_only: bool) -> None:
        with Progress() as progress:
            for number, story in enumerate(stories):
                found = first_only and self.cases and "The audit stopped at the first fault,"
                if why := self._must_stop() or found:
                    self.stopped = f"{why} after {number} of {len(stories)} conversations"
                    self.ran_out_of_time = not (self._stage.is_stuck or found)
                    return
                self.judge(self.played(story), only=only_laws_for(story))
                progress.show(
                    f"audit: conversation {number + 1} of {len(stories)}, {len(self.cases)} found"
                )

    def played(self, story: Story) -> Play:
        if story not in self._plays:
            self._plays[story] = play = self._stage.play(story)
            usual = tuple(replace(turn, mode=None, cut="words") for turn in story)
            is_calm = not any(turn.hang_up or turn.pause != "never" for turn in story)
            if usual != story and is_calm and not self._stage.is_stuck:
                play.twin = self.played(usual)
        return self._plays[story]

    def judge(self, play: Play, shrink: bool = True, only: tuple[str, ...] = ()) -> None:
        """One cause breaks many laws, so a play gives one finding: its first, if all are new."""
        self.judged.append(play)
        cases = list(self._cases_in(play, only))
        if not cases:
            return
        for each in cases:
            shortest_yet = self._seen.setdefault(_kind(each), each)
            if len(play.turns) < len(shortest_yet.play.turns):
                self._seen[_kind(each)] = each
        cases = [each for each in cases if each.law.stands_alone] or cases
        case = min(cases, key=lambda each: each.broken.turn.number)
        known = self.cases.keys() | self._explained
        cause = next((each.law.code for each in cases if each.law.code in known), None)
        if not cause and shrink:
            case, cause = self._shrunk(case)
            self._explained |= {case.law.code} if cause else set()
        if not cause:
            self.cases[case.law.code] = case

    @property
    def broken(self) -> set[str]:
        """The laws that broke, with a finding of their own or without."""
        return {case.law.code for case in self._seen.values()}

    def others(self) -> list[Case]:
        """What else broke, with the laws that have no finding first."""
        told = set(map(_kind, self.cases.values()))
        untold = [case for kind, case in self._seen.items() if kind not in told]
        ranks = {law.code: (law.code in self.cases, n) for n, law in enumerate(self._laws)}
        return sorted(untold, key=lambda case: ranks[case.law.code])

    def judge_unanswered(self, play: Play) -> None:
        """An application that gives no answer when all is calm is no pass, whatever is allowed."""
        self.judge(play, shrink=False)
        if self.cases.keys() & {"terminates", "valid-prompt"}:
            return
        turn = play.turns[0]
        got = brief(turn.error or turn.delivered)
        if turn.calls:
            code, what = "answer-arrives", "No reply of the model's reached the caller"
            fix = (
                "If the application wants replies of some form, give one in replies=[...]. If it "
                "forces a tool, name that in call_tools=, and stop forcing it once it has run."
            )
        else:
            code, what = "question-arrives", "The application never asked the model"
            fix = (
                "Use the `model` that build gets, or a provider's SDK. If only some questions are "
                "answered, give one in turns=[...]. Pass what every call needs in arguments=."
            )
        broken = Broken(turn, f"{what}: the caller got {got}.", fix)
        self.cases = {code: Case(Law(code, ()), lambda _: iter([broken]), broken, play)}

    def breaks(self, case: Case) -> bool:
        """Plays the case anew."""
        self._plays.clear()
        return self._stage.is_stuck or bool(_fault(case.check, self.played(case.play.story)))

    def _cases_in(self, play: Play, only: tuple[str, ...]) -> Iterator[Case]:
        in_a_branch = any(turn.sample for turn in play.story)
        events = (event for turn in play.story for event in turn.events)
        only = next(filter(None, map(NARROW_EVENTS.get, events)), only)
        waived = {code for turn in play.story for code in MOVES[turn.model].waives}
        waived |= {law.code for law in self._laws if only and law.code not in only}
        laws = (each for each in self._laws if each.code not in waived)
        for law in (each for each in laws if each.covers_branches or not in_a_branch):
            for check in law.checks:
                outcomes = list(check(play))
                self.tested[law.code] += len(outcomes)
                faults = [each for each in outcomes if each and not self._excuses(law, each, play)]
                if broken := min(faults, key=lambda each: each.turn.number, default=None):
                    yield Case(law, check, broken, play)

    def _excuses(self, law: Law, broken: Broken, play: Play) -> bool:
        is_agent = bool(play.habits.target and play.habits.target.is_agent)
        if is_excused := broken.may_be_meant or (broken.by_framework and is_agent):
            told = play.markers.labelled(f"{broken.what} {broken.fix}")
            notes = self.cautions if broken.by_framework and is_agent else self.doubts
            notes.setdefault(broken.fix, f"[{law.code}] {told}")
        return is_excused

    def _shrunk(self, case: Case) -> tuple[Case, str | None]:
        """Also gives the law already found, if a simpler story shows that fault to be behind it."""
        cause = None
        suspects = {} if case.law.stands_alone else self.cases

        def still_fails(story: Story) -> bool:
            nonlocal case, cause
            if cause or self._must_stop():
                return False
            play = self.played(story)
            cause = next((code for code, c in suspects.items() if _fault(c.check, play)), None)
            if broken := _fault(case.check, play):
                case = case._replace(broken=broken, play=play)
            return bool(broken)

        shortest(case.play.story, still_fails)
        return case, cause

    def _must_stop(self) -> str | None:
        if self._stage.is_stuck:
            return "The application hung, so the audit stopped"
        return "The time ran out" if time.monotonic() > self._deadline else None
