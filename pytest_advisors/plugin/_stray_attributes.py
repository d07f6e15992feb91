"""Finds what a test sets on a fixture in vain."""

from collections.abc import Iterator

from pytest_advisors.values._errors import did_you_mean

# What other mocks and fake models are scripted with.
_FOREIGN = {
    **dict.fromkeys(("side_effect", "responses", "replies", "messages"), "script"),
    **dict.fromkeys(("return_value", "response", "reply"), "default"),
    **dict.fromkeys(("context_length", "max_tokens"), "context_window"),
}


def stray_attributes(fake: object, known: set[str]) -> Iterator[str]:
    """`known` are those that it had when it was made."""
    public = [each for each in known if each[0] != "_"]
    for name, value in sorted(vars(fake).items()):
        if callable(getattr(type(fake), name, None)) and not callable(value):
            yield f"The test assigned to the method {name} of a fixture. Call it: .{name}(...)."
        elif name not in known and name[0] != "_":
            meant = did_you_mean(_FOREIGN.get(name, name), public, likeness=0.8)
            if meant:
                yield f"The test set {name} on a fixture, and nothing reads it.{meant}"
