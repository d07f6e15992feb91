"""Hypothesis strategies for orders, conversations, chunkings and awkward text."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count, pairwise

from hypothesis import strategies as st

from pytest_advisors.checks.orders._space import Layer, OrderSpace
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall

__all__ = ["advisor_orders", "awkward_text", "chunkings", "conversations"]

_AWKWARD = (
    *("{", "}", "{}", "{name}", '{"a": [1]}', "{{x}}", "%s", "${x}", "\\", "\\1"),
    *("退款需要几天？", "こんにちは", "مرحبا", "e\u0301", "İß", "👩‍👩‍👧", "🙂"),
    *("\r\n", "\n", "\t", " ", "\u2028", "'", '"', "<b>&amp;</b>", "```", "data: [DONE]"),
)


def advisor_orders(
    build: Callable[[], Iterable[Layer]], before: Iterable[Sequence[str]] = ()
) -> st.SearchStrategy[list[Layer]]:
    """Fresh advisors in any order that keeps the (outer, inner) pairs; shrinks to as listed.

    Args:
        build: Returns a list of new advisors.
        before: The (outer, inner) pairs of names that every order keeps.
    """
    __tracebackhide__ = True
    space = OrderSpace(build, before)

    @st.composite
    def orders(draw: st.DrawFn) -> list[Layer]:
        order = space.before.order(lambda free: free[draw(st.integers(0, len(free) - 1))])
        return space.fresh(order)

    return orders()


def awkward_text(max_pieces: int = 6) -> st.SearchStrategy[str]:
    """Text, never blank, with braces, Chinese, emoji, CRLF, markup and any other characters.

    It is joined from up to `max_pieces` pieces.
    """
    visible = st.sampled_from([piece for piece in ("a", *_AWKWARD) if piece.strip()])
    around = st.lists(st.sampled_from(_AWKWARD) | st.text(max_size=8), max_size=max_pieces // 2)
    return st.tuples(around, visible, around).map(
        lambda parts: "".join([*parts[0], parts[1], *parts[2]])
    )


def chunkings(text: str) -> st.SearchStrategy[list[str]]:
    """The `text` cut into pieces, none empty, for `reply(chunks=...)`. Shrinks to one piece."""
    if len(text) < 2:
        return st.builds(lambda: list(text))
    cuts = st.sets(st.integers(1, len(text) - 1))
    return cuts.map(lambda at: [text[a:b] for a, b in pairwise([0, *sorted(at), len(text)])])


@st.composite
def conversations(
    draw: st.DrawFn,
    *,
    min_turns: int = 1,
    max_turns: int = 4,
    tools: bool = True,
    text: st.SearchStrategy[str] | None = None,
) -> list[Message]:
    """Finished turns that a provider accepts: a question, any tool rounds, then an answer.

    Args:
        min_turns: The fewest turns.
        max_turns: The most turns.
        tools: Whether turns may have tool rounds.
        text: A strategy for the messages' text.
    """
    text = awkward_text() if text is None else text
    arguments = st.dictionaries(
        st.sampled_from(["query", "id", "城市"]),
        text | st.integers(-99, 99) | st.booleans(),
        max_size=2,
    )
    requests = st.lists(
        st.tuples(st.sampled_from(["lookup", "search"]), arguments), min_size=1, max_size=3
    )
    ids = (f"history_{number}" for number in count(1))
    messages = []
    for _ in range(draw(st.integers(min_turns, max(min_turns, max_turns)))):
        messages.append(Message.user(draw(text)))
        for asked in draw(st.lists(requests, max_size=2 if tools else 0)):
            calls = [ToolCall(id=next(ids), name=name, arguments=given) for name, given in asked]
            messages.append(Message.assistant(draw(st.just("") | text), calls))
            messages += [Message.tool(call.id, draw(text)) for call in calls]
        messages.append(Message.assistant(draw(text)))
    return messages
