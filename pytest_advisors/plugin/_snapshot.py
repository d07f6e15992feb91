"""Stores a prompt's transcript as a syrupy snapshot, one file each."""

import hashlib
import re
from pathlib import Path
from typing import Any

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import transcript

_UNFIT_FOR_A_FILE_NAME = re.compile(r'[\\/?*:|"<>\x00-\x1f]')
_LONGEST_ID = 60


class PromptSnapshotExtension(SingleFileSnapshotExtension):
    file_extension = "prompt"
    _write_mode = WriteMode.TEXT

    @classmethod
    def get_snapshot_name(cls, *, test_location: Any, index: Any = 0) -> str:
        if stem := _stem_with_digest(test_location.snapshot_name):
            suffix = f"[{index}]" if isinstance(index, str) else f".{index}" if index else ""
            return stem + _UNFIT_FOR_A_FILE_NAME.sub("", suffix)
        return super().get_snapshot_name(test_location=test_location, index=index)

    @classmethod
    def matches_test_location(cls, *, test_location: Any, snapshot_location: str) -> bool:
        if stem := _stem_with_digest(test_location.snapshot_name):
            path = Path(snapshot_location)
            return path.name.startswith(stem) and path.parent.name == test_location.basename
        return bool(test_location.matches_snapshot_location(snapshot_location))

    def serialize(self, data: Any, **options: Any) -> str:
        prompts = data if isinstance(data, list | tuple) else [data]
        for each in prompts:
            if not isinstance(each, Prompt):
                raise TypeError(
                    "prompt_snapshot takes a Prompt or a list of them, such as "
                    f"fake_model.prompts[-1]; got {type(each).__name__}."
                )
        return transcript(data)


def _stem_with_digest(test_name: str) -> str | None:
    """For a parameter id that a file name cannot hold, so that "a/b" and "a?b" stay apart."""
    test, _, case = test_name.removesuffix("]").partition("[")
    kept = _UNFIT_FOR_A_FILE_NAME.sub("", case)[:_LONGEST_ID]
    if kept == case:
        return None
    return f"{test}[{kept}-{hashlib.sha256(case.encode(errors='replace')).hexdigest()[:8]}]"
