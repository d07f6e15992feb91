"""What lint and the audit report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """A fault that lint found: what follows from it, and how to mend it."""

    code: str
    advisors: tuple[str, ...]
    consequence: str
    fix: str

    def __repr__(self) -> str:
        return f"[{self.code}] {self.consequence} {self.fix}"
