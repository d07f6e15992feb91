"""The HTML report: one page, with no script and nothing to fetch."""

from collections.abc import Iterable, Sequence
from difflib import unified_diff
from html import escape
from itertools import islice
from typing import NamedTuple

from pytest_advisors.checks.audit._report import Audit
from pytest_advisors.reports._coverage import Coverage
from pytest_advisors.tracing._drawing import Node, count, outline
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import clip, transcript

_LINES_SHOWN = 200
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #cf222e; --dim: #6e7781 }
@media (prefers-color-scheme: dark) { :root { --good: #56d364; --bad: #ff7b72; --dim: #9198a1 } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: auto; padding: 1.5rem }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.15rem; margin: 1.2rem 0 .4rem }
p { margin: .4rem 0 }
table { border-collapse: collapse } th { text-align: left }
th, td { padding: .1rem 1.4rem .1rem 0; border-bottom: 1px solid var(--line) }
summary { cursor: pointer; overflow-wrap: anywhere }
.test { border-top: 1px solid var(--line); padding: .35rem 0 }
.trace, pre { font: 13px/1.55 ui-monospace, monospace; overflow-wrap: anywhere }
.trace { margin: .5rem 0 .5rem 1rem }
.inside { margin-left: .3rem; padding-left: 1rem; border-left: 1px solid var(--line) }
.step > summary { font-weight: 600 } .more > summary { color: var(--dim) }
pre { white-space: pre-wrap; margin: .3rem 0; padding: .5rem; background: #8881 }
.passed, .ran, .caught, .added { color: var(--good) }
.failed, .SKIPPED, .SURVIVED, .UNTESTED, .removed { color: var(--bad) }
"""


class Entry(NamedTuple):
    test: str
    outcome: str
    error: str
    traces: str
    """As HTML, made by `traces_html` in the process that ran the test."""


class Section(NamedTuple):
    """A part of the page, between coverage and the tests. See `table` and `details`."""

    title: str
    html: str


def traces_html(traces: Sequence[Trace], earlier: int) -> str:
    note = f"<p>{count(earlier, 'earlier run')} not shown.</p>" if earlier else ""
    return note + "".join(f'<div class="trace">{_node(outline(t.root))}</div>' for t in traces)


def audit_html(test: str, audit: Audit) -> str:
    outcome = "passed" if audit else "failed"
    found = ", ".join(finding.code for finding in audit.findings) or "sound"
    title = f'<b class="{outcome}">{escape(found)}</b> {escape(test)}'
    return details("test", title, f"<pre>{escape(str(audit))}</pre>", is_open=not audit)


def page(entries: Sequence[Entry], coverage: Coverage, sections: Sequence[Section] = ()) -> str:
    failed = sum(entry.outcome == "failed" for entry in entries)
    ordered = sorted(entries, key=lambda entry: (entry.outcome != "failed", entry.test))
    every = [
        Section("Coverage", f"{table(coverage.rows())}<p>{coverage.summary()}</p>"),
        *sections,
        Section("Tests", "".join(map(_test, ordered))),
    ]
    body = "".join(f"<h2>{escape(title)}</h2>{html}" for title, html in every)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>Advisor report</title><style>{_STYLE}</style><h1>Advisor report</h1>"
        f"<p>{count(len(entries), 'test')} ran a chain; {failed} failed.</p>{body}</html>\n"
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    """A heading, then rows of a name and signs. Each sign is its cell's class too."""
    lines = ["".join(f"<th>{escape(title)}</th>" for title in rows[0])]
    for name, *signs in rows[1:]:
        cells = "".join(f'<td class="{sign}">{sign}</td>' for sign in map(escape, signs))
        lines.append(f"<td>{escape(name)}</td>{cells}")
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _test(entry: Entry) -> str:
    outcome = escape(entry.outcome)
    error = f'<pre class="failed">{escape(clip(entry.error, 4000))}</pre>' if entry.error else ""
    title = f'<b class="{outcome}">{outcome}</b> {escape(entry.test)}'
    return details("test", title, error + entry.traces, is_open=entry.outcome == "failed")


def _node(node: Node) -> str:
    label = escape(node.label)
    if node.edit:
        old, new = (_lines(request.prompt) for request in node.edit)
        diff = list(unified_diff(old, new, lineterm=""))[2:]
        return f"<div>{label}</div>" + (details("more", "prompt diff", _pre(diff)) if diff else "")
    if not node.span:
        return f"<div{' class=failed' if node.label.startswith('✗') else ''}>{label}</div>"
    inside = "".join(map(_node, node.children))
    if node.span.kind == "model":
        inside = details("more", "whole prompt", _pre(_lines(node.span.input.prompt))) + inside
    return details("step", label, f'<div class="inside">{inside}</div>', is_open=True)


def details(kind: str, title: str, body: str, is_open: bool = False) -> str:
    """A block that folds. Its `title` and `body` are HTML, so escape any text in them."""
    state = " open" if is_open else ""
    return f'<details class="{kind}"{state}><summary>{title}</summary>{body}</details>'


def _lines(prompt: Prompt) -> list[str]:
    # Diffing is quadratic at worst, and advisors mostly edit the end.
    lines = transcript(prompt).split("\n")[:-1]
    return lines if len(lines) <= 2000 else [*lines[:500], "…", *lines[-1500:]]


def _pre(lines: Iterable[str]) -> str:
    shown = [clip(line, 2000) for line in islice(lines, _LINES_SHOWN + 1)]
    shown[_LINES_SHOWN:] = ["…"] * len(shown[_LINES_SHOWN:])
    kinds = {"+": "added", "-": "removed"}
    spans = (f'<span class="{kinds.get(line[:1], "")}">{escape(line)}</span>' for line in shown)
    return "<pre>" + "\n".join(spans) + "</pre>"
