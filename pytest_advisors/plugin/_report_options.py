"""Reads the options that name a report's file, or the least share that passes."""

from pathlib import Path

import pytest


class Gate:
    """A `--…-fail-under` option."""

    def __init__(self, config: pytest.Config, option: str) -> None:
        self.minimum: float | None = config.getoption(option)
        if self.minimum is not None and not 0 <= self.minimum <= 100:
            raise pytest.UsageError(f"{option} takes a percentage, from 0 to 100.")

    def stops(self, percent: float) -> bool:
        return self.minimum is not None and percent < self.minimum

    def judge(self, percent: float, session: pytest.Session) -> None:
        if self.stops(percent) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


def target(config: pytest.Config, option: str) -> Path | None:
    if not (name := config.getoption(option)):
        return None
    path: Path = config.invocation_params.dir / Path(name).expanduser()
    # A forgotten file name would otherwise overwrite the test file that follows the option.
    if path.is_dir() or path.suffix == ".py":
        raise pytest.UsageError(f"{option} takes the name of a file to write, not {name!r}.")
    return path


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="backslashreplace")
