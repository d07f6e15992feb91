"""Fills {name} placeholders in one pass, so that a value is never read as a template."""

import re
from collections.abc import Iterable, Mapping

from pytest_advisors.values._errors import TemplateError, did_you_mean

__tracebackhide__ = True

_PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")
_CLOSING_TAG = re.compile(r"</([\w.:-]+)>")


def placeholders(template: str) -> set[str]:
    return set(_PLACEHOLDER.findall(template))


def fill(template: str, values: Mapping[str, object]) -> str:
    """Other braces, and placeholders that have no value, stay as they are."""
    return _PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), template)


def require_values(what: str, template: str, names: tuple[str, ...]) -> None:
    for name in sorted(placeholders(template).difference(names)):
        raise TemplateError(
            f"{what} has {{{name}}}, which has no value.{did_you_mean(name, names)} "
            f"There are values for: {', '.join(names) or 'nothing'}."
        )


def escape_tags(text: str, tags: Iterable[str]) -> str:
    """Writes the "<" of these tags as "&lt;", so that the text can neither open nor close them.

    All other text stays as it is, other tags included.
    """
    names = "|".join(map(re.escape, tags))
    # A model reads "</ Answer >" as the tag too.
    return re.sub(rf"(?i)<(?=[\s/]*+(?:{names})(?![\w-]))", "&lt;", text) if names else text


class Filled(str):
    """A prompt that a template has already made safe, and whose own tags must stay."""


class Template:
    """A replaceable prompt, checked when its advisor is built. No value can close its tags."""

    def __init__(self, text: str, *required: str, optional: tuple[str, ...] = ()) -> None:
        require_values("The template", text, required + optional)
        for name in sorted(set(required) - placeholders(text)):
            raise TemplateError(f"The template needs a {{{name}}} placeholder: {text!r}")
        self._text = text
        self._tags = set(_CLOSING_TAG.findall(text))

    def __call__(self, **values: object) -> str:
        escaped = {
            name: value if isinstance(value, Filled) else escape_tags(str(value), self._tags)
            for name, value in values.items()
        }
        return fill(self._text, escaped).strip("\n")
