"""What an audit found."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import fill, indent

from pytest_advisors.checks._finding import Finding
from pytest_advisors.tracing._drawing import count


@dataclass(frozen=True)
class Audit:
    """The result of `audit`. It is true if it finished and found nothing. `str()` is its report.

    Attributes:
        findings: One for each law that was broken.
        held: For each law that held, how many times it was put to the test.
        unchecked: For each law that was not checked, why.
        notes: What the audit learned of the application, and any reason that it stopped early.
        conversations: How many were played.
        model_calls: How many calls the application made to the model in them.
        ran_out_of_time: Whether it stopped before it had played them all.
    """

    findings: list[Finding]
    held: Mapping[str, int]
    unchecked: Mapping[str, str]
    notes: tuple[str, ...]
    conversations: int
    model_calls: int
    ran_out_of_time: bool = False

    def __bool__(self) -> bool:
        return not (self.findings or self.ran_out_of_time)

    def __repr__(self) -> str:
        return f"<Audit: {', '.join(each.code for each in self.findings) or 'no findings'}>"

    def __str__(self) -> str:
        held = ", ".join(f"{code} ({times})" for code, times in self.held.items())
        summary = [
            *self.notes,
            *([f"Held, with the times that each was tested: {held}."] if held else []),
            *(f"Not checked: {code}, because {why}." for code, why in self.unchecked.items()),
        ]
        headline = (
            f"The audit found {count(len(self.findings), 'fault') if self.findings else 'no fault'}"
            f" in {count(self.conversations, 'conversation')} and "
            f"{count(self.model_calls, 'model call')}."
        )
        if self.ran_out_of_time:
            headline += " But it ran out of time, and so is no pass. Raise `seconds`."
        wrapped = (
            fill(line, 100, subsequent_indent="  ", break_on_hyphens=False) for line in summary
        )
        return "\n\n".join([headline, *map(_told, self.findings), "\n".join(wrapped)])


def _told(finding: Finding) -> str:
    parts = [
        f"Layer: {', '.join(finding.advisors)}" if finding.advisors else "",
        finding.conversation,
        fill(f"Fix: {finding.fix}", 98),
        f"To repeat it:\n{indent(finding.reproduction.rstrip(), '  ')}"
        if finding.reproduction
        else "",
    ]
    return f"[{finding.code}] {finding.consequence}\n\n" + indent(
        "\n\n".join(filter(None, parts)), "  "
    )
