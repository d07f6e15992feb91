"""What lint and the audit report."""

from dataclasses import dataclass

from pytest_advisors.values._vain_comparisons import warn_if_vain


@dataclass(frozen=True)
class Finding:
    """A fault that lint or the audit found.

    Attributes:
        code: The name of the rule or law that is broken.
        advisors: The layers at fault, if they are known.
        consequence: What goes wrong.
        fix: How to mend it.
        conversation: From the audit, the shortest conversation that shows it.
        reproduction: From the audit, a test to paste, which fails until it is mended.
    """

    code: str
    advisors: tuple[str, ...]
    consequence: str
    fix: str
    conversation: str = ""
    reproduction: str = ""

    def __eq__(self, other: object) -> bool:
        __tracebackhide__ = True
        warn_if_vain(self, other)
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented

    def __repr__(self) -> str:
        return f"[{self.code}] {self.consequence} {self.fix}"
