"""Stores a prompt's transcript as a syrupy snapshot, one file each."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self, cast

from syrupy.assertion import SnapshotAssertion
from syrupy.exceptions import SnapshotDoesNotExist
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from pytest_advisors.checks._difference import from_first_difference
from pytest_advisors.plugin._snapshot_format import (
    VERSION,
    VERSION_LINE,
    snapshot_text,
    version_1_text,
    version_of,
)
from pytest_advisors.values._masks import (
    HIDDEN_FIELD,
    NAMED_MASKS,
    Mask,
    checked_masks,
    hidden_fields,
    masked,
)
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import clip, transcript
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True

_UNFIT_FOR_A_FILE_NAME = re.compile(r'[\\/?*:|"<>\x00-\x1f]')
_LONGEST_ID = 60


class PromptSnapshot(SnapshotAssertion):
    """The `prompt_snapshot` fixture: syrupy's `snapshot`, with masks."""

    _default_masks: tuple[Mask, ...] = ()
    _next_masks: tuple[Mask, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._comparisons: list[str] = []
        """For each, "" or else an account of an `==` that was false."""

    @classmethod
    def beside(cls, snapshot: SnapshotAssertion) -> Self:
        return cls(
            session=snapshot.session,
            extension_class=PromptSnapshotExtension,
            test_location=snapshot.test_location,
            update_snapshots=snapshot.update_snapshots,
            update_new_snapshots_only=snapshot.update_new_snapshots_only,
        )

    def __call__(self, *, mask: Mask | Iterable[Mask] = (), **options: Any) -> Self:
        """Sets options for the next comparison.

        Args:
            mask: What changes from run to run: "uuid", "datetime", "date" or a `re.Pattern`.
            **options: Those of syrupy, such as `name`.
        """
        self._next_masks += self._checked(mask, options)
        super().__call__(**options)
        return self

    def with_defaults(self, *, mask: Mask | Iterable[Mask] = (), **options: Any) -> Self:
        """A copy that has `mask`, and syrupy's `options`, in every comparison."""
        masks = self._checked(mask, options)
        copy = cast(Self, super().with_defaults(**options))
        copy._default_masks = self._default_masks + masks
        copy._comparisons = self._comparisons
        return copy

    def _checked(self, mask: Mask | Iterable[Mask], options: dict[str, Any]) -> tuple[Mask, ...]:
        masks = checked_masks(mask)
        extension = options.get("extension_class") or self.extension_class
        if issubclass(extension, PromptSnapshotExtension):
            for name in filter(options.get, ("matcher", "exclude", "include")):
                raise TypeError(
                    f"prompt_snapshot stores text, so {name}= would do nothing. To hide what "
                    'changes from run to run, use mask=["uuid", "date", re.compile(...)].'
                )
        elif masks:
            raise TypeError(f"mask= would do nothing with {extension.__name__}. Take one out.")
        return masks

    def __eq__(self, other: object) -> bool:
        if not (matches := self._matches(other)):
            heading = (
                "A comparison with prompt_snapshot failed, and the test went on. "
                "It lacks `assert`, or something caught the error."
            )
            self._comparisons[-1] = "\n".join([heading, *self.get_assert_diff()[:3]])
        return matches

    def __bool__(self) -> bool:
        raise TypeError(
            "prompt_snapshot was compared with nothing. Write "
            "`assert fake_model.prompts == prompt_snapshot`."
        )

    def __ne__(self, other: object) -> bool:
        if self._stored() is None and not self.update_snapshots:
            raise AssertionError("There is no snapshot yet, so `!=` would pass whatever was sent.")
        return not self._matches(other)

    def _mismatches(self) -> list[str]:
        return [each for each in self._comparisons if each]

    def _weaknesses(self) -> list[str]:
        unused = (
            "The test asks for prompt_snapshot, but compares nothing with it. Write "
            "`assert fake_model.prompts == prompt_snapshot`, with `==` and not a comma."
        )
        return [] if self._comparisons else [unused]

    def _matches(self, other: object) -> bool:
        self._comparisons.append("")
        masks, self._next_masks = self._default_masks + self._next_masks, ()
        if isinstance(extension := self.extension, PromptSnapshotExtension):
            _require_prompts(other)
            stored = self._stored()
            if not other and stored is None:
                raise AssertionError(
                    "No prompt was sent, so the snapshot would pin nothing. If that is meant, "
                    "write `assert not fake_model.prompts`."
                )
            if "datetime" in masks:
                for field in hidden_fields(transcript(cast(Prompt, other)), masks)[:1]:
                    warn_the_checks_caller(HIDDEN_FIELD.format(repr(field)))
            extension.masks, extension.version_1 = masks, self._if_in_version_1(stored)
        return super().__eq__(other)

    __hash__ = object.__hash__

    def _stored(self) -> object:
        with suppress(SnapshotDoesNotExist):
            return self.session.recall_snapshot(self.extension, self.test_location, self.index)
        return None

    def _if_in_version_1(self, stored: object) -> str | None:
        if not isinstance(stored, str) or self.update_snapshots:
            return None
        if (version := version_of(stored)) > VERSION:
            raise ValueError(
                f"This snapshot is in version {version}, and this release reads up to {VERSION}. "
                "Upgrade pytest-advisors."
            )
        return stored if version == 1 else None

    def get_assert_diff(self, **options: Any) -> list[str]:
        """pytest shows only the first few lines, so the first difference leads."""
        result, lines = self.executions[self.num_executions - 1], super().get_assert_diff(**options)
        stored, received = result.recalled_data, result.asserted_data
        if result.success or result.exception or not isinstance(received, str):
            return lines
        if not isinstance(stored, str):
            return [lines[0], "pytest --snapshot-update writes it.", *lines[1:]]
        return [*_first_difference(stored, received), *lines]


class PromptSnapshotExtension(SingleFileSnapshotExtension):
    file_extension = "prompt"
    _write_mode = WriteMode.TEXT
    masks: tuple[Mask, ...] = ()
    version_1: str | None = None
    """The stored snapshot, if it is to be compared in that version."""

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
        if self.version_1 is None:
            return snapshot_text(data, self.masks)
        return version_1_text(data, self.masks, self.version_1)

    def diff_snapshots(self, serialized_data: Any, snapshot_data: Any) -> str:
        """What syrupy's `diff=` stores. It has a version like any other snapshot."""
        sides = (each.removeprefix(VERSION_LINE) for each in (serialized_data, snapshot_data))
        heading = VERSION_LINE if self.version_1 is None else ""
        return heading + str(super().diff_snapshots(*sides))


def _require_prompts(data: object) -> None:
    for each in data if isinstance(data, list | tuple) else [data]:
        if not isinstance(each, Prompt):
            raise TypeError(
                "prompt_snapshot takes a Prompt or a list of them, such as "
                f"fake_model.prompts[-1]; got {type(each).__name__}."
            )


def _first_difference(stored: str, received: str) -> Iterator[str]:
    prompt = heading = ""
    pairs = zip_longest(stored.splitlines(), received.splitlines(), fillvalue="(nothing more)")
    for number, (was, now) in enumerate(pairs, 1):
        if was != now:
            within = "" if was.startswith("[") else heading
            place = clip(", ".join(filter(None, [f"line {number}", prompt, within])), 80)
            yield f"First difference ({place}):"
            was, now = from_first_difference(was, now)
            yield from (f"  snapshot: {was.strip()}", f"  received: {now.strip()}")
            break
        if was.startswith("==="):
            prompt, heading = was.strip("= "), ""
        elif was.startswith("["):
            heading = was
    needed = [name for name in NAMED_MASKS if _found(name, stored) != _found(name, received)]
    if needed and masked(stored, needed) == masked(received, needed):
        yield f"Only ids or dates differ. To hide them, use prompt_snapshot(mask={needed})."


def _found(mask: str, text: str) -> list[str]:
    return NAMED_MASKS[mask].findall(text)


def _stem_with_digest(test_name: str) -> str | None:
    """For a parameter id that a file name cannot hold, so that "a/b" and "a?b" stay apart."""
    test, _, case = test_name.removesuffix("]").partition("[")
    kept = _UNFIT_FOR_A_FILE_NAME.sub("", case)[:_LONGEST_ID]
    if kept == case:
        return None
    return f"{test}[{kept}-{hashlib.sha256(case.encode(errors='replace')).hexdigest()[:8]}]"
