"""Draws a trace: as an outline for terminals and pages, and as a Mermaid diagram."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pytest_advisors.tracing._changes import request_changes, response_changes
from pytest_advisors.tracing._span import Span, inner_runs
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._transcript import brief

_HITS_SHOWN = 5
_LINES_SHOWN = 400


class Node(NamedTuple):
    """A line of the outline. A step has its `span`; a change to the prompt has its `edit`."""

    label: str
    children: "tuple[Node, ...]" = ()
    span: Span | None = None
    edit: tuple[Request, Request] | None = None


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def outline(span: Span, prefix: str = "") -> Node:
    return Node(prefix + _heading(span), tuple(_details(span)), span)


def draw(root: Span) -> str:
    lines = list(_lines(outline(root), ""))
    if len(lines) > _LINES_SHOWN:
        half = _LINES_SHOWN // 2
        lines[half:-half] = [f"… {len(lines) - _LINES_SHOWN} more lines"]
    return "\n".join(lines)


def _lines(node: Node, indent: str) -> Iterator[str]:
    yield indent + node.label
    for child in node.children:
        yield from _lines(child, indent + "│ ")


def _heading(span: Span) -> str:
    if span.kind in ("run", "ask"):
        question = f" {brief(span.input.user_text)}" if span.input else ""
        title = f"{'ask ' if span.kind == 'ask' else ''}{span.name}{question}"
    elif span.kind == "model":
        title = f"model {span.name}, {count(len(span.input.prompt.messages), 'message')}"
    elif span.kind == "search":
        title = f"search {span.name} {span.input}"
    elif span.kind == "tool":
        title = f"tool {brief(span.input)}"
    else:
        title = f"{span.name}.{span.hook}" if span.hook else span.name
    marks = [
        span.skipped and f"skipped: {span.skipped}",
        span.held and "held the chunks",
        span.diverged and "changed text that was already streamed",
        span.ended is None and "still running",
        span.kind != "advisor" and span.seconds >= 0.05 and f"{span.seconds:.2f} s",
    ]
    return title + "".join(f" [{mark}]" for mark in marks if mark)


def _details(span: Span) -> Iterator[Node]:
    attempts = inner_runs(span)
    totals, seen = Counter(map(_step, attempts)), Counter[object]()
    known = span.input  # Each round is shown against the one before it.
    for child in span.children:
        if child.kind not in ("advisor", "model"):
            yield outline(child)
            continue
        if known and child.input and (changes := request_changes(known, child.input)):
            *first, last = (Node(f"→ {change}") for change in changes)
            yield from (*first, last._replace(edit=(known, child.input)))
        known = child.input or known
        seen[_step(child)] += 1
        yield outline(child, f"round {seen[_step(child)]}: " if totals[_step(child)] > 1 else "")
    yield from map(Node, _result(span, attempts[-1] if attempts else None))


def _step(span: Span) -> object:
    return span.name, span.hook


def _result(span: Span, last: Span | None) -> list[str]:
    if span.error is not None:
        passed_on = any(span.error is child.error for child in span.children)
        return [] if passed_on else [f"✗ {_failure(span.error)}"]
    if span.output is None:
        return []
    if span.kind == "search":
        hits = [_hit(hit.id, hit.score, hit.text) for hit in span.output[:_HITS_SHOWN]]
        more = len(span.output) - len(hits)
        return [*hits, f"… {count(more, 'more hit')}"] if more else hits or ["← no hits"]
    if not isinstance(span.output, Response):
        return [f"← {brief(span.output)}"]
    if span.kind in ("advisor", "ask") and last and isinstance(last.output, Response):
        return [f"← {change}" for change in response_changes(last.output, span.output)]
    usage = span.output.usage
    spent = usage and usage.total_tokens
    tokens = (
        f" ({usage.prompt_tokens} + {usage.completion_tokens} tokens)" if usage and spent else ""
    )
    return [f"← {brief(span.output.message)}{tokens}"]


def _hit(hit_id: str, score: float | None, text: str) -> str:
    return f"← {hit_id}{'' if score is None else f' ({score:.2f})'} {brief(text, 60)}"


def _failure(error: BaseException) -> str:
    return "closed early" if type(error).__name__ == "CancelledError" else brief(error)


def mermaid(root: Span) -> str:
    participants = {"caller": "p0"}
    arrows: list[str] = []

    def visit(span: Span, sender: str) -> None:
        receiver = sender
        if span.kind not in ("run", "ask"):
            receiver = participants.setdefault(span.name, f"p{len(participants)}")
            arrows.append(f"{sender}->>{receiver}: {_escaped(_sent(span))}")
        for child in span.children:
            visit(child, receiver)
        if receiver != sender and span.ended is not None:
            arrow = "-->>" if span.error is None else "--x"
            arrows.append(f"{receiver}{arrow}{sender}: {_escaped(_returned(span))}")

    visit(root, "p0")
    declared = [f"participant {alias} as {_escaped(name)}" for name, alias in participants.items()]
    return "\n    ".join(["sequenceDiagram", *declared, *arrows]) + "\n"


def _sent(span: Span) -> str:
    if isinstance(span.input, Request):
        return "skipped" if span.skipped else brief(span.input.user_text, 40)
    return span.hook or brief(span.input.query if span.kind == "search" else span.input, 40)


def _returned(span: Span) -> str:
    if span.error is not None:
        return _failure(span.error)
    if span.kind == "search":
        return count(len(span.output), "hit")
    return brief(span.output.message if isinstance(span.output, Response) else span.output, 40)


def _escaped(text: str) -> str:
    """Entity codes for all that Mermaid could read as syntax or markup."""
    return re.sub(r"[^\w .,?!'=()…-]", lambda match: f"#{ord(match[0])};", text)
