"""A test's recording, in process."""

from collections.abc import Callable, Iterable
from pathlib import Path
from textwrap import indent
from typing import Self

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.tracing._drawing import count
from pytest_advisors.values._masks import HIDDEN_FIELD, Mask, checked_masks
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import clip
from pytest_advisors.wire._environment import no_side_traffic
from pytest_advisors.wire._interception import FakeLlmApi
from pytest_advisors.wire._interceptor import INTERCEPTOR
from pytest_advisors.wire.recording._replay import Replay

__tracebackhide__ = True


class RecordedLlmApi(Replay, FakeLlmApi):
    """The `recorded_llm_api` fixture: a FakeLlmApi that answers from the test's recording."""

    def __init__(self, model: FakeChatModel, path: Path, *, records: bool, command: str) -> None:
        super().__init__(model)
        self._start(path, records, command)
        self._has_examples = False

    @property
    def prompts(self) -> list[Prompt]:
        """Every prompt that was sent."""
        return self._model.prompts

    @property
    def mask(self) -> tuple[Mask, ...]:
        """What may differ from the recording: "uuid", "datetime", "date" or a `re.Pattern`."""
        return self._recording.masks

    @mask.setter
    def mask(self, masks: Mask | Iterable[Mask]) -> None:
        self._recording.masks = checked_masks(masks)

    def __enter__(self) -> Self:
        if not self._records:
            return super().__enter__()
        self._running.enter_context(no_side_traffic())  # The credentials stay real.
        self._running.enter_context(INTERCEPTOR.serving(self))
        self._running.callback(self._finish)
        return self

    def _spare(self, server: tuple[str, int]) -> None:
        """A fake server may stand in for the provider, so its traffic is recorded too."""

    def _for_the_client(self, message: str) -> str:
        """The report shows the rest, where an SDK's error would show it as one long line."""
        return message.partition("\n")[0]

    def _save(self) -> bool:
        """Whether the file changed."""
        self._finish()
        return not self._violations and self._recording.save_needed()

    def _problems(self, failure: BaseException | None = None) -> list[str]:
        problems, unused = super()._problems(failure), self._recording.unused()
        if unused and not (failure or problems or self._records or self._has_examples):
            problems.append(
                f"The test never sent {len(unused)} of the "
                f"{count(len(self._recording.entries), 'prompt')} in its recording, such as:\n"
                f"{indent(clip(unused[0].prompt.rstrip(), 600), '  ')}\n"
                f"{self._how_to_update()}"
            )
        return problems

    def _weaknesses(self) -> list[str]:
        idle = "No request reached recorded_llm_api. Look for an error that the application caught."
        return [
            *super()._weaknesses(),
            *([] if self.requests or self._has_examples else [idle]),
            *(HIDDEN_FIELD.format(repr(each)) for each in self._recording.changed_fields[:1]),
        ]

    def _checkpoint(self) -> Callable[[], None]:
        restore_provider, taken = super()._checkpoint(), set(self._recording.taken)
        self._has_examples = True  # Each of them needs only a part of the recording.

        def restore() -> None:
            restore_provider()
            self._recording.taken = set(taken)

        return restore
