"""What differs even between two runs in one mode, such as a request id, and so is not compared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_advisors.checks._difference import ABSENT, Steps, differences
from pytest_advisors.checks.parity._outcome import Outcome
from pytest_advisors.checks.parity._state import is_set, place_of, state_differences
from pytest_advisors.tracing._changes import same
from pytest_advisors.tracing._span import Span
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._transcript import without_addresses


class Noise(NamedTuple):
    keys: set[tuple[str, str]]
    """("context", key) and ("metadata", key). Only whether they hold something is compared."""
    empty_at_times: set[tuple[str, str]]
    """Those of the `keys` that need only be present."""
    in_hooks: set[Steps]
    """Each is the name of a framework's layer, then the steps into what its hooks return."""
    in_state: set[Steps]
    in_errors: bool
    in_received: bool
    in_output: bool

    def covers(self, layer: str, steps: Steps) -> bool:
        return _is_within((layer, *steps), self.in_hooks)

    def differing_state(
        self, one: Outcome, other: Outcome
    ) -> Iterator[tuple[Steps, object, object]]:
        for steps, *values in state_differences(one, other):
            if not _is_within(place_of(steps, *values), self.in_state):
                yield steps, values[0], values[1]

    def differing_keys(
        self, one: Request | Response, other: Request | Response
    ) -> Iterator[tuple[str, str, object, object]]:
        """Each difference in context or metadata: which of the two, the key, and both values."""
        for kind in ("context", "metadata"):
            ours, theirs = _mapping(one, kind), _mapping(other, kind)
            for key in sorted(ours.keys() | theirs.keys()):
                pair = ours.get(key, ABSENT), theirs.get(key, ABSENT)
                is_there = _is_present if (kind, key) in self.empty_at_times else _is_filled
                if not same(*pair) and not ((kind, key) in self.keys and all(map(is_there, pair))):
                    yield kind, key, *pair


def noise_between(one: Sequence[Outcome], other: Sequence[Outcome]) -> Noise:
    silence = Noise(set(), set(), set(), set(), in_errors=False, in_received=False, in_output=False)
    turns = list(zip(one, other, strict=True))
    values = [
        (x.value, y.value) for a, b in turns for x, y in zip(a.handovers, b.handovers, strict=False)
    ]
    values += [(a.response, b.response) for a, b in turns if a.response and b.response]
    changing = [each for pair in values for each in silence.differing_keys(*pair)]
    states = [(a.state or {}, b.state or {}) for a, b in turns]
    return Noise(
        keys={(kind, key) for kind, key, *_ in changing},
        empty_at_times={(kind, key) for kind, key, *v in changing if not all(map(_is_filled, v))},
        in_hooks={
            # Where keys differ from run to run, so does all that their mapping holds.
            (y.name, *(steps[:-1] if any(each is ABSENT for each in values) else steps))
            for a, b in turns
            for x, y in hook_pairs(a, b)
            for steps, *values in differences(x.output, y.output)
        },
        in_state={place_of(*each) for pair in states for each in differences(*pair)},
        in_errors=any(error_text(a.error) != error_text(b.error) for a, b in turns),
        in_received=any(a.received != b.received for a, b in turns),
        in_output=any(not same(a.output, b.output) for a, b in turns),
    )


def _is_present(value: object) -> bool:
    return value is not ABSENT


def _is_filled(value: object) -> bool:
    is_empty = isinstance(value, str | list | tuple | set | Mapping) and not value
    return is_set(value) and not is_empty


def _is_within(steps: Steps, places: set[Steps]) -> bool:
    return any(steps[:length] in places for length in range(len(steps) + 1))


def hook_pairs(one: Outcome, other: Outcome) -> Iterator[tuple[Span, Span]]:
    """The same call of a framework's hook in two runs, where it returned something of its own."""
    for a, b in zip(one.spans, other.spans, strict=False):
        replies = isinstance(a.output, Response) or isinstance(b.output, Response)
        if b.hook and a.name == b.name and not replies and not (a.error or b.error):
            yield a, b


def error_text(error: BaseException | None) -> str:
    return without_addresses(str(error))


def _mapping(value: Request | Response, kind: str) -> Mapping[str, Any]:
    if kind == "context":
        return value.context
    return value.message.metadata if isinstance(value, Response) else {}
