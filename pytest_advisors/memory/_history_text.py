"""History as text inside a prompt, escaped so that it cannot pose as instructions."""

from collections.abc import Iterable
from html import escape

from pytest_advisors.values._messages import Message


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text, quote=False)}</{tag}>"


def history_text(messages: Iterable[Message]) -> str:
    return "\n".join(tagged(each.role, each.text) for each in messages if each.text)
