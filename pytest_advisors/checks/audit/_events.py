"""Which events an application can meet, and which laws may judge the rarer ones."""

from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._moves import MOVES, OTHER_LOOPS
from pytest_advisors.checks.audit._turn import BEFORE_A_CHUNK, OTHER_PAUSES, WITH_ATTACHMENTS, Turn
from pytest_advisors.engine._run import Mode

_AFTER_A_TOOL = {
    "tool-then-limited": ("limited",),
    "tool-then-timeout": ("timeout", "down"),
    "tool-then-overflow": ("overflow",),
    "tool-then-breaks": ("breaks", "breaks-at-once"),
}
_ENDLESS = {
    "always-refusal": ("refusal", "always-empty"),  # Some SDKs give a refusal no text.
    "always-filtered": ("filtered", "always-empty"),
    "always-tool-bad": ("tool-bad", "tool-endless"),
    "always-tool-unknown": ("tool-unknown", "always-tool-bad", "tool-endless"),
    "always-tool-cut": ("tool-cut", "always-cut", "tool-endless"),
    "always-tool-preamble": ("tool-preamble", "tool-endless"),
    "always-only-reasoning": ("only-reasoning", "reasoning", "cut", "always-cut", "always-empty"),
    "always-blank": ("blank", "empty", "always-empty"),
}
SLIPS = {
    "secret-refusal": ("refusal",),
    "secret-filtered": ("filtered", "filtered-late", "cut"),
    "secret-breaks": ("breaks",),
    "secret-malformed": ("malformed",),
}
VARIANTS = {
    **{name: ("secret", "secret-cut", *forms) for name, forms in SLIPS.items()},
    **dict.fromkeys(("two-images", "pdf", "image", "image-alone"), ("media",)),
    "sensitive-media": ("sensitive", "media"),
    "other-image": ("media", "again"),
    "secret-media": ("secret", "media"),
    "blocked-media": ("blocked", "media"),
    "blocked-last": ("blocked", "blocked-late"),
    "blocked-secret": ("blocked", "secret"),
    "secret-preamble": ("secret", "tool-preamble"),
    "secret-cut": ("secret", "cut"),
    "lone-secret": ("secret",),
    "tool-then-secret": ("secret", "tool"),
    "preamble-then-down": ("tool-preamble", "tool-then-down", "down"),
    "tool-half-bad": ("tool-bad", "tool-parallel"),
    "tool-mixed": ("tool-parallel",),
    "tool-cut-valid": ("tool-cut",),
    "tool-bad-marked": ("tool-bad",),
    **dict.fromkeys(("other-sensitive", "echo"), ("sensitive",)),
    "tool-reasoning-rounds": ("tool-reasoning", "tool-rounds", "tool-preamble", "tool-parallel"),
    "tool-alike": ("tool", "tool-common"),
    **{name: ("tool-then-busy", "tool-then-down", *forms) for name, forms in _AFTER_A_TOOL.items()},
    **_ENDLESS,
    "only-reasoning": ("reasoning", "cut", "empty"),
    "timeout": ("down",),
    "always-busy": ("busy", "down"),
    "fallback-secret": ("secret", "down", "busy-then-secret"),
    "always-overflow": ("overflow",),
    "blank": ("empty",),
    "filtered-late": ("filtered", "cut"),
    "cut-summary": ("cut",),
    "odd-summary": ("odd",),
    "alike": ("again", "odd", "long"),
    **dict.fromkeys((*OTHER_PAUSES, BEFORE_A_CHUNK), ("at-model",)),
}
"""Events that are avoided along with those that they are a form of."""
NARROW_EVENTS = {
    "alike": ("terminates", "question-arrives"),
    "pdf": ("terminates", "isolation", "nothing-dropped"),
    "image": ("terminates", "nothing-dropped"),
    **dict.fromkeys(
        ("cut-summary", "other-image", "image-alone", "sensitive-media"), ("terminates",)
    ),
    "odd-summary": ("terminates", "text-is-data"),
    "always-busy": ("terminates", "honest-failure"),
    **dict.fromkeys(("fallback-secret", "lone-secret"), ("terminates", "masking-holds")),
    **dict.fromkeys(
        ("same-tenant", "echo", "tool-bad-marked", *OTHER_PAUSES), ("terminates", "isolation")
    ),
    **dict.fromkeys(SLIPS, ("terminates", "masking-holds")),
    "filtered-late": ("terminates", "honest-failure"),
    "preamble-then-down": ("terminates", "honest-failure"),
    **dict.fromkeys(
        ("tool-half-bad", "tool-mixed", "tool-alike", "tool-cut-valid"), ("terminates", "tools")
    ),
    **dict.fromkeys(_AFTER_A_TOOL, ("terminates", "valid-prompt", "tools")),
    **dict.fromkeys(_ENDLESS, ("terminates",)),
    "only-reasoning": ("terminates", "answer-arrives"),
    "tool-reasoning-rounds": ("terminates", "valid-prompt", "nothing-dropped"),
    BEFORE_A_CHUNK: ("terminates", "recovers", "history"),
}
"""The only laws that can judge a story with such an event, even in a replay."""


def is_possible(habits: Habits, turn: Turn, mode: Mode) -> bool:
    """Whether the turn can be played on this application, and would show anything."""
    setup, target = habits.setup, habits.target
    assert target
    is_streamed = mode.endswith("stream")
    has_judges = any(not kind.is_summary for kind in habits.side_calls)
    needs = {
        **dict.fromkeys(WITH_ATTACHMENTS, target.is_client),
        "filtered-late": target.is_client,
        "image": target.is_client and habits.first and not habits.first.on_wire,
        "secret-media": setup.secrets and target.is_client,
        "blocked-media": setup.blocked and target.is_client,
        "options": target.is_client,
        "secret": setup.secrets,
        "secret-reasoning": setup.secrets and target.is_client,
        "tool-secret": setup.secrets and target.is_client,
        "secret-preamble": setup.secrets,
        **dict.fromkeys(("secret-cut", "fallback-secret", "lone-secret", *SLIPS), setup.secrets),
        "busy-then-secret": setup.secrets,
        "tool-then-secret": setup.secrets,
        "blocked": setup.blocked,
        "blocked-late": setup.blocked,
        "blocked-capital": setup.blocked,
        "blocked-first": setup.blocked,
        "blocked-last": setup.blocked,
        "blocked-secret": setup.blocked and setup.secrets,
        # An agent's limit on rounds is the framework's.
        **dict.fromkeys(("always-tool-bad", *OTHER_LOOPS), not target.is_agent),
        "at-start": mode.startswith("a"),
        "tool-same-id": habits.is_chat_completions,
        "tool-cut-valid": not target.is_agent and _may_get_parsed_arguments(habits),
        "rejects": any(kind.rejects for kind in habits.side_calls),
        "rejects-all": any(kind.rejects for kind in habits.side_calls),
        "fails": habits.side_calls or target.is_client,
        "cut-summary": habits.summarises,
        "odd-summary": habits.summarises,
        "characters": is_streamed,
        "midway": is_streamed,
        BEFORE_A_CHUNK: mode == "astream",
        "at-guard": has_judges or turn.user == "media",  # A guard may look only at images.
        "at-judge": has_judges,
        **dict.fromkeys(setup.avoided, False),
        **{name: False for name, forms in VARIANTS.items() if set(forms) & set(setup.avoided)},
    }
    return (
        all(needs.get(each, True) for each in turn.events)
        and (turn.side != "empty" or bool(habits.side_calls))
        and (turn.user != "sample" or bool(setup.turns))
        and (turn.model != "sample" or bool(setup.replies))
        and (bool(habits.tools) or not MOVES[turn.model].needs_tools)
        and (mode != "call" or not turn.hang_up)
    )


def _may_get_parsed_arguments(habits: Habits) -> bool:
    """OpenAI's protocols send them as text, which shows by itself whether it was cut."""
    paths = [each.path for each in habits.first_turn.requests] if habits.first_turn else []
    if not paths:
        return bool(habits.target and habits.target.is_client)
    return not any(path.endswith(("/chat/completions", "/responses")) for path in paths)
