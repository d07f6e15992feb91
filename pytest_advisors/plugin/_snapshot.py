"""Stores a prompt's transcript as a syrupy snapshot, one file each."""

from typing import Any

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from pytest_advisors.core._exchange import Prompt
from pytest_advisors.core._transcript import transcript


class PromptSnapshotExtension(SingleFileSnapshotExtension):
    file_extension = "prompt"
    _write_mode = WriteMode.TEXT

    def serialize(self, data: Any, **options: Any) -> str:
        prompts = data if isinstance(data, list | tuple) else [data]
        for each in prompts:
            if not isinstance(each, Prompt):
                raise TypeError(
                    "prompt_snapshot takes a Prompt or a list of them, such as "
                    f"fake_model.prompts[-1]; got {type(each).__name__}."
                )
        return transcript(data)
