"""A fake's replies and failures, on their way to becoming a framework's."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.providers._common_rules import common_faults
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._errors import OVERFLOW, InvalidPrompt, ModelError
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._tool import Tool

__tracebackhide__ = True

# What a profile says if the fake has no limit. Layers that work by fractions need a number.
USUAL_WINDOW = 128_000


class ModelTimeoutError(ModelError):
    """Not Python's TimeoutError, since no real model's is, and a handler of that must miss it."""


def is_timeout(error: Exception) -> bool:
    return isinstance(error, ModelTimeoutError | TimeoutError)


async def prepared(fake: FakeChatModel, prompt: Prompt, forced: Sequence[Tool]) -> PreparedReply:
    """The fake's next reply, unless no provider takes the prompt or the request times out."""
    for fault in common_faults(prompt):
        fake._reject(prompt, fault.explanation)
    answer = await fake._astart(prompt, forced)
    timeout = prompt.options.get("timeout")
    timeout = getattr(timeout, "read", timeout)  # An HTTP library's Timeout has one for each phase.
    if isinstance(timeout, int | float) and answer.reply.delay > timeout:
        raise ModelTimeoutError("The reply's delay is past the request's timeout.")
    return answer


def placed(chunks: Iterable[Chunk]) -> Iterator[tuple[int, Chunk]]:
    """Each of a fake's chunks, with the index of the part that it is a piece of."""
    index, last = -1, None
    for chunk in chunks:
        kind = bool(chunk.text), bool(chunk.reasoning), [each.index for each in chunk.tool_calls]
        index += bool(kind != last or chunk.media or chunk.opaque)
        last = kind
        yield index, chunk


def failure_in(error: Exception) -> ModelError | None:
    """The error as a provider's failure. It has no status if no answer came."""
    if isinstance(error, ModelError):
        return error
    if isinstance(error, InvalidPrompt):
        code = OVERFLOW if "the context window is" in str(error).partition("\n")[0] else None
        return ModelError(str(error), 400, code=code)
    return ModelError(str(error)) if isinstance(error, TimeoutError | ConnectionError) else None


def as_both(ours: Exception, theirs: Exception) -> Exception:
    """Our error, in a form that the handlers of theirs catch too."""
    bases: tuple[type, type] = type(ours), type(theirs)
    kind = _subclass(*bases)
    # A scripted error may be raised again, but verification knows a violation by its identity.
    both = ours if isinstance(ours, InvalidPrompt) else kind.__new__(kind)
    both.__class__, both.args = kind, ours.args
    vars(both).update(vars(theirs) | vars(ours))
    return both


@cache
def _subclass(ours: type[Exception], theirs: type[Exception]) -> type[Exception]:
    def reduce(error: Exception) -> object:
        return ours, error.args, vars(error)  # Pickle cannot find this class by its name.

    members = {"__module__": ours.__module__, "__reduce__": reduce, "__str__": ours.__str__}
    return type(ours.__name__, (ours, theirs), members)
