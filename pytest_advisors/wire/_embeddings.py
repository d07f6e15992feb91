"""Embeddings need no script: texts that share words lie close. Only failures are scripted."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import pairwise

from pytest_advisors.fakes._replies import Reply
from pytest_advisors.fakes._similarity import FakeEmbedding
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._protocol import Embeddings
from pytest_advisors.tracing._drawing import count
from pytest_advisors.tracing._listeners import registered
from pytest_advisors.values import _clock
from pytest_advisors.values._conversation import estimate_tokens
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True

_watchers: list[Callable[[Embeddings], None]] = []


def watching_embeddings(watcher: Callable[[Embeddings], None]) -> AbstractContextManager[None]:
    return registered(_watchers, watcher)


def embedded(asked: Embeddings) -> Json:
    for watcher in tuple(_watchers):
        watcher(asked)
    vectors = FakeEmbedding(asked.dimensions)(asked.texts)
    return asked.whole(vectors, list(map(estimate_tokens, asked.texts)))


def mixed_models(answered: Iterable[Embeddings]) -> Iterator[str]:
    """Vectors of two sizes fail loudly when they meet. A text that both models got is migrated."""
    texts: dict[tuple[int, str], set[str]] = defaultdict(set)
    for asked in answered:
        name = asked.model.rpartition("/")[2].partition(":")[0]  # Less a vendor and a tag.
        texts[asked.dimensions, name].update(asked.texts)
    for (size, one), (other_size, other) in pairwise(sorted(texts)):
        if size == other_size and texts[size, one].isdisjoint(texts[size, other]):
            yield (
                f"Both {one!r} and {other!r} gave embeddings. The fake's are alike, but two real "
                "models' cannot be compared. Search each index with the model that made it."
            )


class EmbeddingFailures:
    def __init__(self) -> None:
        self.left: list[Reply | Exception | None] = []

    def add(self, failures: Iterable[object]) -> None:
        self.left += list(map(_checked, failures))

    def take(self, timeout: float | None) -> Exception | None:
        scripted = self.left.pop(0) if self.left else None
        if not isinstance(scripted, Reply):
            return scripted
        if scripted.delay and _clock.advance:
            _clock.advance(scripted.delay)
        if timeout is not None and scripted.delay > timeout:
            return TimeoutError()
        text, status = scripted.message.text, scripted.status
        return ModelError(text, status, code=scripted.code, retry_after=scripted.retry_after)

    def problems(self) -> list[str]:
        unused = count(len(list(filter(None, self.left))), "failure")
        said = f"fail_embeddings has {unused} left: too few requests asked for embeddings."
        return [said] if any(self.left) else []


def _checked(given: object) -> Reply | Exception | None:
    if isinstance(given, ConnectionError | TimeoutError | ModelError | None):
        return given
    if isinstance(given, Reply) and given.status:
        return given
    raise TypeError(
        "fail_embeddings takes failure(...), a ConnectionError, a TimeoutError, or None for a "
        f"request that succeeds; got {brief(given)}."
    )
