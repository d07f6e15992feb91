"""How reports set out their figures as text."""

from collections.abc import Sequence


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def percentage(percent: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{int(percent * 10) / 10:g}%"
