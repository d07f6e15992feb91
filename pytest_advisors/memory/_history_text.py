"""History as text inside a prompt, escaped so that it cannot pose as instructions."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import get_args

from pytest_advisors.values._messages import Message, Role

__tracebackhide__ = True


class HistoryText:
    """Writes each message inside a tag that is its role, or that role's label."""

    def __init__(self, labels: Mapping[str, str] | None) -> None:
        self._labels = dict(labels or {})
        for role, label in self._labels.items():
            if role not in get_args(Role) or not label.strip() or set(label) & set("<>"):
                raise ValueError(
                    f"labels maps a role ({', '.join(get_args(Role))}) to a word with no < or >, "
                    f"as in {{'user': 'customer'}}; got {role!r}: {label!r}."
                )

    def __call__(self, messages: Iterable[Message]) -> str:
        return "\n".join(self._line(each) for each in messages if each.text)

    def _line(self, message: Message) -> str:
        tag = self._labels.get(message.role, message.role)
        return f"<{tag}>{escape(message.text, quote=False)}</{tag}>"
