"""Finds the layers around a running agent's tools, whose hooks may never run."""

import inspect
from collections.abc import Iterator
from traceback import walk_stack

from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from pytest_advisors.integrations._frameworks.private import gone
from pytest_advisors.integrations._frameworks.tracing import Label, label_of

__tracebackhide__ = True

if not hasattr(ToolNode([]), "_wrap_tool_call"):
    raise gone("langgraph", "ToolNode._wrap_tool_call")


def labels_around_tools() -> list[Label]:
    """Of the graph that is starting. A callback is not given it, but is called by its method."""
    frames = (frame for frame, _ in walk_stack(None) if frame.f_code.co_name.endswith("stream"))
    graph = next((frame.f_locals.get("self") for frame in frames), None)
    node = graph.nodes.get("tools") if isinstance(graph, Pregel) else None
    if not (node and isinstance(node.bound, ToolNode)):
        return []
    return [*filter(None, map(label_of, _owners_of(node.bound._wrap_tool_call)))]


def _owners_of(hooks: object) -> Iterator[object]:
    """create_agent composes the layers' methods in pairs, as closures."""
    if not inspect.isfunction(hooks):
        return
    if inspect.ismethod(method := inspect.unwrap(hooks, stop=inspect.ismethod)):
        yield method.__self__
    else:
        held = inspect.getclosurevars(hooks).nonlocals
        yield from (layer for side in ("outer", "inner") for layer in _owners_of(held.get(side)))
