"""The results of mutation, for the terminal, as JSON and for the page."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

from pytest_advisors.checks.mutation._mutant import MUTATIONS
from pytest_advisors.checks.mutation._search import Result
from pytest_advisors.reports._page import Section, details, table
from pytest_advisors.reports._terminal import aligned, percentage
from pytest_advisors.tracing._drawing import count

_SIGNS = {"caught": "caught", "survived": "SURVIVED", "untested": "UNTESTED"}
_MEANINGS = {
    "drop": "does not run",
    "skip-on-streams": "does not run in stream and astream",
    "swap": "changes places with {}",
    "ignore-request": "has its changes to the prompt undone",
    "ignore-response": "has its changes to the reply undone",
    "ignore-context": "has its changes to the context undone",
}


class MutationReport(NamedTuple):
    results: Sequence[Result] = ()
    flaky: Mapping[str, str] = {}
    notes: Sequence[str] = ()

    @property
    def percent(self) -> float:
        return 100 * self._count("caught") / len(self.results) if self.results else 0.0

    def as_json(self) -> dict[str, object]:
        mutants = [
            {"advisor": mutant.advisor, "mutation": mutant.mutation, "status": status, "test": test}
            for mutant, status, test, *_ in self.results
        ]
        return {"version": 1, "percent": self.percent, "mutants": mutants}

    def lines(self) -> Iterator[str]:
        rows = self._rows()
        yield from aligned(rows)
        for title, *body in self._findings():
            yield from ("", title, *(f"  {line}" for line in body))
        yield from [""] if rows or self.flaky else []
        yield from self._summary()

    def section(self) -> Section:
        rows = self._rows()
        findings = (
            details("test", escape(title), f"<pre>{escape(chr(10).join(body))}</pre>", is_open=True)
            for title, *body in self._findings()
        )
        summary = (f"<p>{escape(line)}</p>" for line in self._summary())
        return Section("Mutation", "".join([table(rows) if rows else "", *summary, *findings]))

    def _count(self, status: str) -> int:
        return sum(each.status == status for each in self.results)

    def _rows(self) -> list[list[str]]:
        signs = {each.mutant[:2]: _SIGNS[each.status] for each in self.results}
        names = sorted({name for name, _ in signs})
        made = [each for each in MUTATIONS if any((name, each) in signs for name in names)]
        body = [[name, *(signs.get((name, each), "-") for each in made)] for name in names]
        return [["advisor", *made], *body] if body else []

    def _findings(self) -> Iterator[list[str]]:
        """Each is a title, then its lines."""
        for result in self.results:
            if result.status != "caught":
                yield list(_explained(result))
        for test, error in self.flaky.items():
            yield [
                f"FLAKY {test}",
                f"It failed when rerun unchanged, so it catches nothing: {error}",
                "It may need another test to run first, or use up something made at import.",
            ]

    def _summary(self) -> Iterator[str]:
        for mutant, _, test, _, timed_out in self.results:
            if timed_out:
                yield f"{mutant.advisor}:{mutant.mutation} was stopped when {test} ran out of time."
        yield from self.notes
        if self.results:
            missed = (f"{n} {s}" for s in ("survived", "untested") if (n := self._count(s)))
            caught = f"{self._count('caught')} of {count(len(self.results), 'mutant')} caught"
            yield ", ".join([f"{caught} ({percentage(self.percent)})", *missed]) + "."


def _explained(result: Result) -> Iterator[str]:
    name, mutation, partners = result.mutant
    yield f"{_SIGNS[result.status]} {name}:{mutation}"
    if not result.change:
        yield f"Without {name}, no test's model or caller gets anything different."
        yield "Add a test in which it acts, or assert on the store or state that it writes to."
        yield 'If it only observes, give it role = "observer", or list it under the setting'
        yield "advisors_mutate_exempt."
        return
    yield f"No test fails if {name} {_MEANINGS[mutation].format(' or '.join(partners))}."
    yield f"In {result.test}, at {result.change.request}:"
    for receiver, what, expected, actual in result.change.differences:
        yield f"  for the {receiver}, {what}"
        yield f"    was     {expected}"
        yield f"    became  {actual}"
    yield "To catch it, add there:"
    yield f"  {result.change.assertion}"
