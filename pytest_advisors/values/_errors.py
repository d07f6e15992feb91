"""The package's errors and warnings."""

from collections.abc import Iterable
from difflib import get_close_matches

OVERFLOW = "context_length_exceeded"


class AdvisorsError(Exception):
    """The base of every error that this package defines."""


class ModelError(AdvisorsError):
    """A model call failed.

    Args:
        message: What went wrong.
        status: The HTTP status, if there was one.
        code: The provider's name for the error. An overflow is "context_length_exceeded".
        retry_after: How many seconds the provider asked to wait.
    """

    def __init__(
        self,
        message: str = "The model call failed.",
        status: int | None = None,
        *,
        code: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after


class InvalidAdvisor(AdvisorsError, TypeError):
    """An advisor has no hook, or a hook returned the wrong type."""


class EventLoopRequired(AdvisorsError):
    """Something waited on an event loop during `call` or `stream`."""


class MissingConversationId(AdvisorsError, ValueError):
    """A memory advisor cannot tell which conversation a request belongs to."""


class TemplateError(AdvisorsError, ValueError):
    """A template and its values do not fit."""


class FilterError(AdvisorsError, ValueError):
    """A filter expression cannot be read."""


class LoadError(AdvisorsError, ValueError):
    """A script file or document set cannot be read."""


class OutputError(AdvisorsError, ValueError):
    """A reply does not have the shape asked for. `message` says why, and `text` is the reply."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class JudgeError(AdvisorsError):
    """A judge's verdict cannot be read."""


class ToolError(AdvisorsError):
    """Raise it in a tool to give the model this message as the call's result."""


class ToolLoopLimit(AdvisorsError):
    """The model kept asking for tools."""


class StoreError(AdvisorsError):
    """A store is unreachable, or cannot take or give this data."""


class ScriptExhausted(AdvisorsError, AssertionError):
    """A fake model has no reply for a call."""


class InvalidPrompt(AdvisorsError, AssertionError):
    """A fake model got a prompt that a provider would reject."""


class NetworkBlocked(AdvisorsError, AssertionError):
    """An offline test tried to reach a host that is not allowed."""


class AdvisorSkippedWarning(UserWarning):
    """An advisor did not run, because it has no hook for this mode."""


class StreamDivergenceWarning(UserWarning):
    """An advisor changed or retried text that the caller had already received."""


class WeakTestWarning(UserWarning):
    """A test passed, but shows less than it seems to. Make it an error by naming it in a filter."""


# Tracebacks, pickles and warning filters then use the public name.
for _kind in (AdvisorsError, *AdvisorsError.__subclasses__(), WeakTestWarning):
    _kind.__module__ = "pytest_advisors"
AdvisorSkippedWarning.__module__ = StreamDivergenceWarning.__module__ = "pytest_advisors"

# Faults of the program or its test. Code that recovers from other errors lets these through.
NEVER_RECOVERED = (
    AssertionError,
    EventLoopRequired,
    AdvisorSkippedWarning,
    StreamDivergenceWarning,
)


def did_you_mean(word: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence, with a leading space, that offers the nearest choice; "" if none is near."""
    nearest = get_close_matches(word, list(choices), n=1, cutoff=likeness)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def require_at_least(minimum: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and (not isinstance(value, int) or value < minimum):
            raise ValueError(f"{name} must be a whole number, {minimum} or more; got {value!r}.")


def require_fraction(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} must be between 0 and 1; got {value!r}.")


def require_either(one: str, other: str, **values: str) -> None:
    for name, value in values.items():
        if value not in (one, other):
            raise ValueError(f"{name} must be {one!r} or {other!r}; got {value!r}.")
