"""What can be told of a layer's hooks without running them."""

import ast
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, Protocol

from pytest_advisors.checks._bridges import integration_of
from pytest_advisors.checks._finding import Finding
from pytest_advisors.checks._lint import names_in
from pytest_advisors.checks.orders._precedence import Precedence
from pytest_advisors.client import ChatClient
from pytest_advisors.engine._advisor import Advisor

_LIBRARY = re.compile(r"(langchain|deepagents|pydantic_ai)\.")
_DOES_NOTHING = re.compile(r"\.\.\.|pass|return( None)?|raise NotImplementedError.*")
_RUNNER = re.compile(
    r"[\w.()]*?\b(run(_sync|_until_complete|_in_executor|_in_threadpool)?|to_thread|a?sync_to_a?sync)\("
)
_PLAIN_DECORATOR = re.compile(r"(\w+\.)*(wrap_model_call|wrap_tool_call|override)\b")


def elsewhere(thing: object, integration: str) -> str:
    """A sentence, with a leading space, on what is another integration's, or our own."""
    if isinstance(thing, Advisor | ChatClient):
        return " A ChatClient and its advisors are traced as they are, and work in no framework."
    if (home := integration_of(thing)) not in (None, integration):
        return f" That is for pytest_advisors.integrations.{home}."
    return ""


def overridden(kind: type, base: type, names: Iterable[str]) -> list[str]:
    def written(owner: type, name: str) -> object:
        return inspect.unwrap(getattr(owner, name))

    return [name for name in names if written(kind, name) is not written(base, name)]


def author(kind: type, hook: str) -> type:
    """The class that wrote it. Tracing puts a wrapper on a class that only inherits it."""
    written = {
        each: inspect.unwrap(vars(each)[hook]) for each in kind.__mro__ if hook in vars(each)
    }
    used = next(iter(written.values()), None)
    return next((each for each in reversed(written) if written[each] is used), object)


def hidden_hooks(name: str, kind: type, hooks: Iterable[str]) -> Iterator[Finding]:
    """Those of a mixin that is listed after a library's class, which does not pass them on."""
    for hook in hooks:
        used = getattr(kind, hook, None)
        used = inspect.unwrap(used) if inspect.isfunction(used) else None
        if not (used and _LIBRARY.match(used.__module__)) or "super" in used.__code__.co_names:
            continue
        owner = author(kind, hook)
        for mixin in kind.__mro__[kind.__mro__.index(owner) + 1 :]:
            is_own = hook in vars(mixin) and not _LIBRARY.match(mixin.__module__)
            if is_own and not (_is_stub(mixin, hook) or {mixin.__name__, hook} <= names_in(kind)):
                yield Finding(
                    "hidden-hook",
                    (name,),
                    f"{mixin.__name__}.{hook} never runs in {name}, since {owner.__name__}.{hook} "
                    "comes first.",
                    f"List {mixin.__name__} first in the bases of {kind.__name__}. For both to "
                    "run, make them two layers.",
                )


def _is_stub(kind: type, hook: str) -> bool:
    if Protocol in kind.__bases__:
        return True
    definition = _definition(vars(kind)[hook])
    body = definition.body[bool(ast.get_docstring(definition)) :] if definition else None
    return body is not None and all(_DOES_NOTHING.fullmatch(ast.unparse(each)) for each in body)


def running_order(stages: Sequence[Collection[int]], ranks: Sequence[int]) -> list[int]:
    """The layers' indexes as they run, given the stages of a run in which each takes part.

    A list orders only layers that share a stage. So all lists that run alike give one result.
    """
    pairs = combinations(range(len(stages)), 2)
    listed = Precedence(len(stages), [(a, b) for a, b in pairs if set(stages[a]) & set(stages[b])])
    return list(listed.order(lambda free: min(free, key=lambda n: (min(stages[n]), ranks[n]))))


def _definition(function: Callable[..., Any]) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    try:
        source = inspect.getsource(function)
        # Not dedent, which does nothing if a string or a comment has a line at the margin.
        block: Any = (
            ast.parse(f"if 1:\n{source}").body[0] if source[0] in " \t" else ast.parse(source)
        )
        [definition] = block.body
    except (OSError, TypeError, SyntaxError, ValueError):
        return None
    return definition if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef) else None


def returned_values(function: Callable[..., Any]) -> list[ast.expr]:
    """What the function's `return` statements say, if there is source to read."""
    definition = _definition(function)
    return list(_returned_in(definition)) if definition else []


def constant_in(node: ast.expr | None, function: Callable[..., Any]) -> object:
    """What is written there, or the text in the module's constant of that name. Else None."""
    if isinstance(node, ast.Constant):
        return node.value
    function = inspect.unwrap(function)
    if isinstance(node, ast.Name) and node.id.isupper() and node.id in function.__code__.co_names:
        value = function.__globals__.get(node.id)
        return value if type(value) is str else None
    return None


def _always_raises(body: list[ast.stmt]) -> bool:
    match body[-1:]:
        case [ast.If(body=one, orelse=other)]:
            return _always_raises(one) and _always_raises(other)
        case [ast.Try(body=inner) | ast.With(body=inner) | ast.AsyncWith(body=inner)]:
            return _always_raises(inner)
        case [ast.Match(cases=cases)]:
            return all(_always_raises(each.body) for each in cases)
    return any(isinstance(last, ast.Raise) for last in body[-1:])


def branches_of(value: ast.expr) -> list[ast.expr]:
    if isinstance(value, ast.IfExp):
        return [*branches_of(value.body), *branches_of(value.orelse)]
    return [value]


def _returned_in(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) and child.value:
            yield from branches_of(child.value)
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _returned_in(child)


def _last_calls(body: list[ast.stmt]) -> Iterator[ast.Call]:
    """Each bare call that a branch ends in."""
    match body[-1:]:
        case [ast.If(body=one, orelse=other)]:
            yield from (*_last_calls(one), *_last_calls(other))
        case [ast.Try(finalbody=[*_, ast.Return() | ast.Raise()])]:
            return
        case [ast.Try(body=inner, orelse=after, handlers=handlers)]:
            for branch in (after or inner, *(each.body for each in handlers)):
                yield from _last_calls(branch)
        case [ast.For(orelse=inner) | ast.AsyncFor(orelse=inner) | ast.While(orelse=inner)]:
            yield from _last_calls(inner)
        case [ast.With(body=inner) | ast.AsyncWith(body=inner)]:
            yield from _last_calls(inner)
        case [ast.Match(cases=cases)]:
            for each in cases:
                yield from _last_calls(each.body)
        case [ast.Expr(ast.Call() as call) | ast.Expr(ast.Await(ast.Call() as call))]:
            yield call


def _handler_among(called: Iterable[str], function: Callable[..., Any]) -> str | None:
    """The handler is the only required argument that can be called, whatever the hook names it."""
    arguments = inspect.signature(function).parameters.values()
    required = {each.name for each in arguments if each.default is each.empty}
    return next((each for each in called if each in required), None)


def missing_return(name: str, hook: str, function: Callable[..., Any]) -> Iterator[Finding]:
    if not (definition := _definition(function)):
        return
    functions = (each.func for each in _last_calls(definition.body))
    called = [each.id for each in functions if isinstance(each, ast.Name)]
    helper_may_raise = hook.endswith("_error") and set(called) - {"print"}
    never = not (
        any(_returned_in(definition)) or _always_raises(definition.body) or helper_may_raise
    )
    handler = _handler_among(called, function)
    if never or handler:
        when = "" if never else f" in a branch that calls {handler}"
        yield Finding(
            "missing-return",
            (name,),
            f"{name}.{hook} returns nothing{when}, and the error that follows will not name it.",
            "Return the value, changed or not.",
        )


def ends_in_a_call_of(method: str, function: Callable[..., Any], of_parent: bool = False) -> bool:
    """Whether a branch ends by calling that method of its own, perhaps on a thread."""
    definition = _definition(function)
    if not (definition and definition.args.args):
        return False
    owner = r"super\(\)" if of_parent else definition.args.args[0].arg
    names_it = re.compile(rf"\b{owner}\.{method}\b")
    if any(names_it.search(ast.unparse(each)) for each in _returned_in(definition)):
        return False  # Then a branch that drops the result is likely to mean it.
    calls = map(ast.unparse, _last_calls(definition.body))
    return any(
        names_it.search(each) if _RUNNER.match(each) else names_it.match(each) for each in calls
    )


def missing_await(name: str, hook: str, function: Callable[..., Any]) -> Iterator[Finding]:
    definition = _definition(function)
    if not isinstance(definition, ast.AsyncFunctionDef) or _is_decorated(definition):
        return
    calls = (each.func for each in _returned_in(definition) if isinstance(each, ast.Call))
    if handler := _handler_among(map(ast.unparse, calls), function):
        yield Finding(
            "missing-await",
            (name,),
            f"{name}.{hook} returns a coroutine, and the error that follows will not name it.",
            f"Write `return await {handler}(...)`.",
        )


def _is_decorated(definition: ast.AsyncFunctionDef) -> bool:
    """Whether by something that may await the result for it."""
    return not all(_PLAIN_DECORATOR.match(ast.unparse(each)) for each in definition.decorator_list)


def wrong_kind(
    name: str, hook: str, function: object, is_async: bool, has_twin: bool = False
) -> Iterator[Finding]:
    plain = f"Name it a{hook}, or make it a plain `def`." if has_twin else "Make it a plain `def`."
    if inspect.iscoroutinefunction(function) != is_async:
        yield Finding(
            "wrong-kind-of-hook",
            (name,),
            f"{name}.{hook} is {'plain' if is_async else 'async'}, so the run fails with an error "
            "that will not name it.",
            "Make it `async def`." if is_async else plain,
        )
