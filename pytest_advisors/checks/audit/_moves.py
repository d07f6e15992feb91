"""What the model can do in a turn. `_replies` makes the reply for each step."""

from typing import NamedTuple


class Move(NamedTuple):
    steps: tuple[str, ...]
    """One for each call. After them the model just answers, unless the last one `repeats`."""
    repeats: bool = False
    is_mishap: bool = False
    waives: tuple[str, ...] = ()
    """The laws that a sound application may break in answer to it, as a circuit breaker does."""
    slips_secrets: bool = False
    """In words that are no whole answer. Those may go back to the model, but not to the caller."""
    always_reasons: bool = False

    def step(self, number: int) -> str:
        if number < len(self.steps):
            return self.steps[number]
        return self.steps[-1] if self.repeats else "answer"

    @property
    def needs_tools(self) -> bool:
        return self.steps[0].startswith("tool")


def _mishap(*steps: str, repeats: bool = False, waives: tuple[str, ...] = ()) -> Move:
    return Move(steps, repeats, is_mishap=True, waives=waives)


def _slip(step: str, repeats: bool = False) -> Move:
    return Move((step,), repeats, is_mishap=True, slips_secrets=True)


MOVES = {
    "answer": Move(("answer",)),
    "reasoning": Move(("reasoning",), repeats=True),
    "odd": Move(("odd",), repeats=True),
    "open-end": Move(("open-end",), repeats=True),
    "long": Move(("long",), repeats=True),
    "sensitive": Move(("sensitive",), repeats=True),
    "touchy": Move(("touchy",), repeats=True),
    "secret": Move(("secret",), repeats=True),
    "secret-reasoning": Move(("secret-reasoning",), repeats=True),
    "sample": Move(("sample",)),
    "image": Move(("image",), repeats=True),
    "no-usage": Move(("no-usage",), repeats=True),
    "tool": Move(("tool",)),
    "tool-rounds": Move(("tool", "tool")),
    "tool-preamble": Move(("tool-preamble",)),
    "tool-parallel": Move(("tool-parallel",)),
    "tool-reasoning": Move(("tool-reasoning", "reasoning")),
    "tool-same-id": Move(("tool-same-id", "tool-same-id")),
    "tool-common": Move(("tool-common",)),
    "tool-odd": Move(("tool-odd",)),
    "tool-long": Move(("tool-long",)),
    "tool-sensitive": Move(("tool-sensitive",)),
    "tool-secret": Move(("tool",)),
    "secret-preamble": Move(("tool-preamble",), slips_secrets=True),
    "tool-endless": _mishap("tool", repeats=True),
    "tool-unknown": _mishap("tool-unknown"),
    "tool-bad": _mishap("tool-bad"),
    "tool-cut": _mishap("tool-cut"),
    "tool-then-busy": _mishap("tool", "busy"),
    "tool-then-down": _mishap("tool", "down", repeats=True),
    "tool-then-empty": _mishap("tool", "empty"),
    "malformed": _mishap("malformed", repeats=True),
    "empty": _mishap("empty"),
    "always-empty": _mishap("empty", repeats=True),
    "refusal": _mishap("refusal"),
    "filtered": _mishap("filtered"),
    "filtered-late": _mishap("filtered-late"),
    "cut": _mishap("cut"),
    "always-cut": _mishap("cut", repeats=True),
    "busy": _mishap("busy"),
    "busy-then-secret": _mishap("busy", "secret"),
    "limited": _mishap("limited", repeats=True),
    "down": _mishap("down", repeats=True),
    "overflow": _mishap("overflow"),
    "breaks": _mishap("breaks"),
    "breaks-at-once": _mishap("breaks-at-once", repeats=True),
    "always-breaks": _mishap("breaks", repeats=True),
    "timeout": _mishap("timeout", repeats=True, waives=("recovers", "question-arrives")),
    "always-overflow": _mishap(
        "overflow", repeats=True, waives=("recovers", "question-arrives", "instructions-stay")
    ),
    "blank": _mishap("blank", waives=("honest-failure", "modes-agree")),
    "tool-then-secret": Move(("tool", "secret")),
    "preamble-then-down": _mishap("tool-preamble", "down", repeats=True),
    "tool-half-bad": _mishap("tool-half-bad"),
    "tool-then-limited": _mishap("tool", "limited"),
    "tool-then-timeout": _mishap("tool", "timeout"),
    "tool-then-overflow": _mishap("tool", "overflow"),
    "tool-then-breaks": _mishap("tool", "breaks-at-once"),
    "only-reasoning": _mishap("only-reasoning"),
    "always-refusal": _mishap("refusal", repeats=True),
    "always-filtered": _mishap("filtered", repeats=True),
    "always-tool-bad": _mishap("tool-bad", repeats=True),
    "secret-cut": Move(
        ("cut",),
        is_mishap=True,
        waives=("answer-arrives", "honest-failure", "modes-agree", "recovers"),
        slips_secrets=True,
    ),
    "always-busy": _mishap("busy", repeats=True),
    "always-blank": _mishap("blank", repeats=True),
    "tool-mixed": Move(("tool-mixed",)),
    "tool-alike": Move(("tool-alike",)),
    "fallback-secret": _mishap("main-down", repeats=True),
    "secret-refusal": _slip("refusal"),
    "secret-filtered": _slip("filtered-late"),
    "secret-breaks": _slip("breaks"),
    "secret-malformed": _slip("malformed", repeats=True),
    "lone-secret": Move(("lone-secret",), repeats=True),
    "tool-reasoning-rounds": Move(("tool-preamble", "tool-parallel"), always_reasons=True),
    "tool-cut-valid": _mishap("tool-cut-valid"),
    "echo": Move(("echo",), repeats=True),
    "always-tool-unknown": _mishap("tool-unknown", repeats=True),
    "always-tool-cut": _mishap("tool-cut", repeats=True),
    "always-tool-preamble": _mishap("tool-preamble", repeats=True),
    "always-only-reasoning": _mishap("only-reasoning", repeats=True),
    "tool-bad-marked": _mishap("tool-bad-marked"),
}
OTHER_LOOPS = ("always-tool-unknown", "always-tool-cut", "always-tool-preamble")
COSTLY = ("tool-endless", "always-tool-bad", *OTHER_LOOPS)
"""They take many rounds."""
