"""The mistakes in LangChain middleware that can be seen without running it."""

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

from langchain.agents.factory import _get_can_jump_to
from langchain.agents.middleware import AgentMiddleware

from pytest_advisors.checks._finding import Finding
from pytest_advisors.checks._lint import misspelled_hooks, names_in
from pytest_advisors.integrations._frameworks.hooks import (
    author,
    branches_of,
    constant_in,
    ends_in_a_call_of,
    hidden_hooks,
    missing_await,
    missing_return,
    returned_values,
    wrong_kind,
)
from pytest_advisors.integrations._frameworks.private import gone
from pytest_advisors.integrations.langchain._hooks import HOOKS, STAGES, hooks_of, stage_of
from pytest_advisors.values._errors import did_you_mean
from pytest_advisors.values._weak_tests import warn_the_checks_caller

_UPDATE = re.compile(r"\{[^}]|(dict|Command)\([^)]")


def lint(layers: Sequence[tuple[str, Any]], given_keys: set[str]) -> Iterator[Finding]:
    keys = given_keys.union(*(layer.state_schema.__annotations__ for _, layer in layers))
    for index, (name, layer) in enumerate(layers):
        if name != layer.name:
            yield Finding(
                "duplicate-name",
                (name,),
                f"Two layers are named {layer.name}, and create_agent refuses that.",
                "Give each class, or its `name` property, a name of its own.",
            )
        if decorated := list(_decorated_methods(name, layer)):
            yield from decorated
            continue
        yield from _unseen_hooks(name, layer)
        yield from _missing_halves(name, hooks_of(layer))
        _warn_of_inherited_halves(name, layer)
        for hook in hooks_of(layer):
            yield from _faults_of_hook(name, layer, hook, keys)
        if "model" in _jumps(layer, "after_model"):
            yield from _bypassed(name, layers[:index])


def _decorated_methods(name: str, layer: Any) -> Iterator[Finding]:
    for method, member in inspect.getmembers(type(layer)):
        made = inspect.unwrap(member) if inspect.isfunction(member) else member
        for hook in hooks_of(made)[:1] if issubclass(type(made), AgentMiddleware) else ():
            written = _as_written(inspect.unwrap(getattr(type(made), hook)))
            places = tuple(f"{each.__qualname__}.{method}" for each in type(layer).__mro__)
            is_method = getattr(written, "__qualname__", "") in places
            if method in HOOKS or (is_method and method not in names_in(type(layer))):
                yield Finding(
                    "decorated-method",
                    (name,),
                    f"A decorator made {name}.{method} a layer of its own, so it is no hook.",
                    f"Decorate a plain function, or write the method {hook} in its place, with the "
                    "arguments that AgentMiddleware gives it.",
                )


def _unseen_hooks(name: str, layer: Any) -> Iterator[Finding]:
    yield from misspelled_hooks(name, layer, HOOKS)
    yield from hidden_hooks(name, type(layer), HOOKS)
    unseen = [hook for hook in HOOKS if hook in vars(layer) and hook not in hooks_of(layer)]
    if hasattr(type(layer), "__getattr__") and not hooks_of(layer):
        unseen.append("__getattr__")
    for hook in unseen:
        yield Finding(
            "hook-not-on-class",
            (name,),
            f"{name}.{hook} never runs a hook: LangChain looks for hooks on the class.",
            "Define the hook as a method.",
        )


def _missing_halves(name: str, hooks: list[str]) -> Iterator[Finding]:
    for stage in STAGES:
        if f"a{stage}" in hooks and stage not in hooks:
            half, lacks, ways = "sync", stage, "invoke() and stream()"
        elif stage in hooks and f"a{stage}" not in hooks and stage.startswith("wrap"):
            half, lacks, ways = "async", f"a{stage}", "ainvoke() and astream()"
        else:
            continue
        yield Finding(
            f"missing-{half}-half",
            (name,),
            f"{name} has no {lacks}, so {ways} raise, and a retry layer further out can turn that "
            "error into the answer.",
            f"Add {lacks}.",
        )


def _warn_of_inherited_halves(name: str, layer: Any) -> None:
    """It is no finding, since nothing raises and the application may never take the other way."""
    hooks, kind = hooks_of(layer), type(layer)
    for stage in (each for each in STAGES if each in hooks and f"a{each}" in hooks):
        for own, twin in permutations((stage, f"a{stage}")):
            parent = author(kind, twin)
            is_override = author(parent, own) is parent and author(kind, own) is not parent
            may_be_joined = own in names_in(*parent.__mro__) or twin in names_in(kind)
            if is_override and not may_be_joined:
                ways = "invoke() and stream()" if twin == stage else "ainvoke() and astream()"
                warn_the_checks_caller(
                    f"{name} overrides {own}, but {ways} run {parent.__name__}.{twin} in its "
                    f"place. Unless the two do the same, override {twin} too."
                )


def _faults_of_hook(name: str, layer: Any, hook: str, keys: set[str]) -> Iterator[Finding]:
    method = inspect.unwrap(getattr(type(layer), hook))
    yield from wrong_kind(name, hook, method, is_async=hook not in STAGES, has_twin=True)
    function = _as_written(method)
    if getattr(function, "__module__", "").startswith("langchain."):
        return  # Its own layers have branches that their settings rule out.
    if "wrap_" in hook:
        yield from missing_return(name, hook, function)
        yield from missing_await(name, hook, function)
        return
    yield from _dropped_update(name, layer, hook, function)
    _warn_of_what_an_override_loses(name, layer, hook, function)
    updates = [each for each in returned_values(function) if isinstance(each, ast.Dict)]
    items = [
        (constant_in(key, function), value)
        for each in updates
        for key, value in zip(each.keys, each.values, strict=True)
    ]
    written = {str(key) for key, _ in items if key is not None}
    targets = [each for key, value in items if key == "jump_to" for each in branches_of(value)]
    named = {constant_in(each, function) for each in targets} - {None}
    declared = _jumps(layer, stage_of(hook))
    if (targets and not declared) or named.difference(declared):
        yield Finding(
            "undeclared-jump",
            (name,),
            f"{name}.{hook} returns a jump_to that it does not declare, so "
            + (
                "the run fails if it gets there."
                if declared
                else "it is ignored: the agent goes on as usual."
            ),
            'Declare it with @hook_config(can_jump_to=["end"]), or whichever target it uses.',
        )
    for key in sorted(written - keys):
        yield Finding(
            "unknown-state-key",
            (name,),
            f"{name}.{hook} returns {key!r}, which no layer's state_schema has, so it is dropped."
            + did_you_mean(key, keys),
            f"Add it to one or, if the agent's schema has it, use lint_chain(context=[{key!r}]).",
        )


def _dropped_update(name: str, layer: Any, hook: str, function: Any) -> Iterator[Finding]:
    twin = f"a{hook}" if hook in STAGES else stage_of(hook)
    if _returns_updates(getattr(type(layer), twin)) and ends_in_a_call_of(twin, function):
        yield Finding(
            "missing-return",
            (name,),
            f"{name}.{hook} drops what {twin} returns, so that update or jump is lost.",
            f"Return the result of {twin}.",
        )


def _warn_of_what_an_override_loses(name: str, layer: Any, hook: str, function: Any) -> None:
    """It is no finding, since the parent's settings may rule its update out."""
    parents = super(author(type(layer), hook), type(layer))
    inherited = getattr(parents, hook, None)
    if not (inspect.isfunction(inherited) and inspect.isfunction(function)):
        return
    stage, lost = stage_of(hook), getattr(inherited, "__can_jump_to__", ())
    jumps = lost and _may_jump(parents, stage)
    if (jumps or _returns_updates(inherited)) and ends_in_a_call_of(hook, function, of_parent=True):
        warn_the_checks_caller(
            f"{name}.{hook} drops what super().{hook} returns, so that update or jump is lost. "
            "Unless that is meant, return it."
        )
    passes_on = {"super", hook} <= set(function.__code__.co_names) and returned_values(function)
    if passes_on and jumps and not _jumps(layer, stage):
        warn_the_checks_caller(
            f"{name}.{hook} does not inherit its parent's can_jump_to, so a jump that "
            f"super().{hook} returns is ignored. Add @hook_config(can_jump_to={list(lost)})."
        )


def _may_jump(layer: Any, stage: str) -> bool:
    """Whether either twin returns a jump, or the result of a helper, which may be one."""
    returned = (
        said for hook in (stage, f"a{stage}") for said in _returned_by(getattr(layer, hook))
    )
    helper = re.compile(rf"(await )?(?!self\.a?{stage}\()[\w.]+\(")
    return any("jump_to" in said or helper.match(said) for said in returned)


def _returns_updates(method: Any) -> bool:
    return any(map(_UPDATE.match, _returned_by(method)))


def _returned_by(method: Any) -> list[str]:
    return [ast.unparse(each) for each in returned_values(inspect.unwrap(method))]


def _as_written(method: Any) -> Any:
    """LangChain's decorators keep the user's function in a closure."""
    if method.__module__ != AgentMiddleware.__module__:
        return method
    if function := inspect.getclosurevars(method).nonlocals.get("func"):
        return function
    raise gone("langchain", "the variable `func` in the closure of a decorator's hook")


def _jumps(layer: Any, stage: str) -> list[str]:
    return list(_get_can_jump_to(layer, stage))


def _bypassed(name: str, outer_layers: Sequence[tuple[str, Any]]) -> Iterator[Finding]:
    for outer, layer in outer_layers:
        if "after_model" in map(stage_of, hooks_of(layer)):
            yield Finding(
                "jump-skips-after-model",
                (outer, name),
                f"When {name} jumps back to the model, {outer}.after_model misses that reply.",
                f"List {outer} after {name}: after_model hooks run from last to first.",
            )
