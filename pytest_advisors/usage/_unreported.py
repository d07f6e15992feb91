"""An estimate of what model calls cost that ended before the provider said."""

from pytest_advisors.tracing._span import Span, walk
from pytest_advisors.values._conversation import message_tokens, tokens_with_media
from pytest_advisors.values._messages import Usage


def unreported_usage(span: Span) -> Usage:
    """For the calls below `span` that were cancelled, or that failed after their reply began."""
    broken = (each for each in walk(span) if each.kind == "model" and each.error)
    return sum(map(_unreported, broken), Usage())


def _unreported(call: Span) -> Usage:
    written = message_tokens(call._streamed.message) if call._streamed else 0
    if not written and isinstance(call.error, Exception):
        return Usage()
    read = tokens_with_media(call.input.prompt)
    reported = (call._streamed and call._streamed.usage) or Usage()
    return Usage(
        0 if reported.prompt_tokens else read, max(0, written - reported.completion_tokens)
    )
