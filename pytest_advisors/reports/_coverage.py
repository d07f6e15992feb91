"""Which advisors a suite ran in which modes."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, TypeAlias

from pytest_advisors.reports._terminal import aligned, percentage
from pytest_advisors.values._encodable import encodable

if TYPE_CHECKING:
    from pytest_advisors.tracing._trace import Trace

Cells: TypeAlias = dict[str, dict[str, str]]

_MODES = ("call", "stream", "acall", "astream")
# A later state replaces an earlier one.
_STATES = ("missed", "skipped", "ran")
_SIGNS = {"missed": "-", "skipped": "SKIPPED", "ran": "ran"}
_SIDE_CALL = " (side call)"


class Coverage:
    """`cells` is plain data, so it can travel from an xdist worker in a report."""

    def __init__(self) -> None:
        self.cells: Cells = {}

    def add(self, trace: "Trace") -> None:
        modes = {trace.mode, trace.mode.removeprefix("a") if trace._sync_is_async else trace.mode}
        self._add_rows(trace, modes, "")
        # A side call is never streamed, so one run stands for two modes.
        alike = _MODES[2:] if trace.mode.startswith("a") else _MODES[:2]
        for side_call in trace._side_chains():
            self._add_rows(side_call, alike, _SIDE_CALL)

    def _add_rows(self, trace: "Trace", modes: Collection[str], suffix: str) -> None:
        for state, names in zip(_STATES, (trace.advisors, trace.skipped, trace.order), strict=True):
            self.merge({encodable(name) + suffix: dict.fromkeys(modes, state) for name in names})

    def merge(self, cells: Mapping[str, Mapping[str, str]]) -> None:
        for name, states in cells.items():
            row = self.cells.setdefault(name, dict.fromkeys(_MODES, "missed"))
            for mode, state in states.items():
                row[mode] = max(row[mode], state, key=_STATES.index)

    @property
    def percent(self) -> float:
        """A side call's rows fill easily, so they never make up for another row's gaps."""
        main = [name for name in self.cells if not name.endswith(_SIDE_CALL)]
        return min(self._percent_of(self.cells), self._percent_of(main))

    def _percent_of(self, names: Collection[str]) -> float:
        states = [state for name in names for state in self.cells[name].values()]
        return 100 * states.count("ran") / len(states) if states else 0.0

    def rows(self) -> list[list[str]]:
        """The table, with its heading."""
        body = [
            [name, *(_SIGNS[s] for s in row.values())] for name, row in sorted(self.cells.items())
        ]
        return [["advisor", *_MODES], *body]

    def summary(self) -> str:
        if not self.cells:
            return "No advisor ran."
        return f"{percentage(self.percent)} of advisor and mode pairs ran."

    def table(self) -> list[str]:
        return aligned(self.rows())

    def as_json(self) -> dict[str, object]:
        return {"version": 1, "percent": self.percent, "advisors": dict(sorted(self.cells.items()))}
