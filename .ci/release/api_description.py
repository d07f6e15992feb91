"""Describes the public API of whichever pytest_advisors is imported, as {name: facts}."""

import argparse
import dis
import inspect
import os
import pkgutil
import re
import tempfile
import tomllib
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from importlib import import_module
from inspect import Parameter
from io import StringIO
from itertools import count, pairwise
from pathlib import Path
from typing import is_typeddict
from unittest import mock

import pytest
from pydantic import BaseModel, ValidationError

import pytest_advisors

# The default of an argument that a property reads back. The samples check such values.
DERIVED = "<derived>"
# The release's constructors of these need private objects, so no program can call them.
_MADE_FOR_USERS = ("AsyncStream", "BlockingChain", "Chain", "ModeCaller", "Stream", "Trace")
_OPERATOR = re.compile(
    r"__(call|a?iter|a?next|a?enter|a?exit|len|getitem|contains|r?add|and|or|invert)__"
)


def describe():
    project = Path(pytest_advisors.__file__).parent.with_name("pyproject.toml")
    metadata = tomllib.loads(project.read_text(encoding="utf-8"))["project"]
    handed_out = _handed_out()
    objects = describe_objects(dict(_exported()) | handed_out, "pytest_advisors")
    for name in (*handed_out, *(f"pytest_advisors.{each}" for each in _MADE_FOR_USERS)):
        objects.get(name, {}).pop("parameters", None)
    return {
        **objects,
        **dict(_plugin()),
        **dict(_commands(metadata["scripts"])),
        **{f"extra {name}": {} for name in metadata["optional-dependencies"]},
    }


def describe_objects(objects, package):
    """Describes {name: object}. Members inherited from outside `package` are left out."""

    def is_ours(cls):
        return cls.__module__.partition(".")[0] == package

    def bases(cls):
        ours = [name for name, each in objects.items() if any(each is b for b in cls.__mro__[1:])]
        plumbing = ("abc", "typing")
        others = [b for b in cls.__mro__[:-1] if not is_ours(b) and b.__module__ not in plumbing]
        return sorted(ours + [each.__name__ for each in others])

    def entries(name, value, nested=False):
        if not inspect.isclass(value):
            yield name, _function(value) if callable(value) else _attribute(value)
            return
        yield name, _class(value) | {"bases": bases(value)}
        for member in _member_names([each for each in value.__mro__ if is_ours(each)]):
            found = inspect.getattr_static(value, member, None)
            if not (inspect.isclass(found) and is_ours(found)):
                yield f"{name}.{member}", _member(value, member, found)
            elif not nested:  # Filter.And inherits Filter.And, without end.
                yield from entries(f"{name}.{member}", found, nested=True)

    return dict(entry for name, value in objects.items() for entry in entries(name, value))


def _exported():
    found = pkgutil.walk_packages(pytest_advisors.__path__, "pytest_advisors.")
    for module in ["pytest_advisors", *(each.name for each in found if "._" not in each.name)]:
        for name in getattr(import_module(module), "__all__", ()):
            yield f"{module}.{name}", getattr(import_module(module), name)


def _handed_out():
    """Classes that users get objects of, but cannot import."""
    store = pytest_advisors.FakeVectorStore()
    store.search("query")
    return {
        "FakeChatModel.when()": type(pytest_advisors.FakeChatModel().when("text")),
        "FakeVectorStore.searches[0]": type(store.searches[0]),
    }


def _class(cls):
    if is_typeddict(cls):
        return {"kind": "class", "demands": sorted(cls.__required_keys__)}
    facts = {"kind": "class", "demands": sorted(getattr(cls, "__abstractmethods__", ()))}
    facts["hashable"] = cls.__hash__ is not None
    if issubclass(cls, BaseModel):
        return facts | {"parameters": _model_parameters(cls)}
    if issubclass(cls, BaseException) and not inspect.isfunction(cls.__init__):
        return facts | {"parameters": [{"name": "args", "kind": "VAR_POSITIONAL"}]}
    with suppress(ValueError):  # A constructor written in C may have no signature.
        facts["parameters"] = _parameters(cls)
    return facts


def _member_names(classes):
    names = set()
    for cls in classes:
        names.update(vars(cls), inspect.get_annotations(cls))
        for method in filter(inspect.isfunction, vars(cls).values()):
            names.update(_set_on_self(method))
    return sorted(
        name
        for name in names
        if _OPERATOR.fullmatch(name) or not name.startswith(("_", "model_config", "model_post_"))
    )


def _set_on_self(method):
    for owner, step in pairwise(dis.get_instructions(method)):
        # From Python 3.13, one instruction may load two variables.
        loaded = owner.argval if isinstance(owner.argval, tuple) else (owner.argval,)
        if step.opname == "STORE_ATTR" and loaded[-1:] == ("self",):
            yield step.argval


def _member(cls, name, found):
    if name.startswith("test_") or (name.startswith("__") and name != "__call__"):
        return {}  # Python or pytest supplies its arguments.
    if isinstance(found, classmethod | staticmethod):
        return _function(getattr(cls, name)) | {"on the class": True}
    if inspect.isfunction(found):
        return _function(found.__get__(cls))
    frozen = (
        issubclass(cls, tuple)
        or getattr(cls, "model_config", {}).get("frozen")
        or getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    )
    writable = found.fset is not None if isinstance(found, property) else not frozen
    return _attribute(found) | {"writable": writable}


def _attribute(value):
    return {"kind": "attribute"} | ({"value": value} if isinstance(value, str | int) else {})


def _function(function):
    kind = "async function" if inspect.iscoroutinefunction(function) else "function"
    return {"kind": kind, "parameters": _parameters(function)}


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [_parameter(each.name, each.kind.name, each.default) for each in parameters]


def _parameter(name, kind, default=Parameter.empty):
    optional = {} if default is Parameter.empty else {"default": _shown(default)}
    return {"name": name, "kind": kind} | optional


def _shown(value):
    """A default, in words that depend on neither the process nor a private name."""
    if isinstance(value, Mapping):
        return repr(dict(value))
    if inspect.isroutine(value):
        return "<function>" if value.__name__.startswith("_") else value.__name__
    return "<object>" if " at 0x" in repr(value) else repr(value)


def _model_parameters(cls):
    """A model's signature hides what its validators and `*values` take, so this tries it out."""
    signature = {each["name"]: each for each in _parameters(cls)}
    named = {name: each for name, each in signature.items() if "VAR_" not in each["kind"]}
    for name, field in cls.model_fields.items():
        if field.default_factory and name in named:
            named[name]["default"] = _shown(field.default_factory())
    for name, _ in inspect.getmembers_static(cls, inspect.isdatadescriptor):
        if name in named:
            named[name] |= {"default": DERIVED} if "default" in named[name] else {}
        elif not name.startswith(("_", "model_")) and _takes_keyword(cls, name):
            named[name] = {"name": name, "kind": "KEYWORD_ONLY", "default": DERIVED}
    starred = any(each["kind"] == "VAR_POSITIONAL" for each in signature.values())
    positional = [
        named.pop(name) | {"kind": "POSITIONAL_OR_KEYWORD"}
        for name in (_positional_fields(cls) if starred else ())
    ]
    return [*positional, *named.values()]


def _takes_keyword(cls, name):
    try:
        cls(**{name: ""})
    except ValidationError as error:
        return ("extra_forbidden", (name,)) not in [(e["type"], e["loc"]) for e in error.errors()]
    except TypeError as error:
        return "unexpected keyword" not in str(error)
    return cls.model_config.get("extra") == "forbid"


def _positional_fields(cls):
    """The field that rejects a stray object in each position."""
    for position in count():
        stray = object()
        try:
            cls(*[None] * position, stray)
        except ValidationError as error:
            if fields := [each["loc"][0] for each in error.errors() if each["input"] is stray]:
                yield fields[0]
                continue
        except (TypeError, ValueError):
            pass
        return


def _plugin():
    """What a pytest run gains from the plugin."""
    for name, scope in re.findall(r"(?m)^(\w+)(?: \[(\w+) scope\])? -- ", _gained("--fixtures")):
        yield f"fixture {name}", {"scope": scope or "function"}
    parser = mock.Mock()
    import_module("pytest_advisors.plugin").pytest_addoption(parser)
    for method, names, given in parser.mock_calls:
        kind = {"addoption": "option", "addini": "ini key"}.get(method.rpartition(".")[2])
        facts = {key: _shown(given.get(key)) for key in ("action", "type", "nargs", "default")}
        for name in {"option": names, "ini key": names[:1], None: ()}[kind]:
            yield f"{kind} {name}", facts
    for line in _gained("--markers").splitlines():
        if marker := re.match(r"@pytest\.mark\.(\w+)(?:\((.*?)\):)?", line):
            yield f"marker {marker[1]}", {}
            for keyword in re.findall(r"(\w+)=", marker[2] or ""):
                yield f"marker {marker[1]}({keyword}=)", {}


def _gained(option):
    """The lines that pytest prints for this option only if the plugin is loaded."""

    def lines(*plugins):
        alone = mock.patch.dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="")
        with tempfile.TemporaryDirectory() as empty, alone, redirect_stdout(StringIO()) as output:
            pytest.main([empty, "--color=no", option, *plugins])
        return set(output.getvalue().splitlines())

    return "\n".join(sorted(lines("-p", "advisors") - lines()))


class _Parsing(BaseException):
    """Stops a command at the point where its parser is complete."""


def _commands(scripts):
    def stop(parser, *args, **kwargs):
        raise _Parsing(parser)

    for name, target in scripts.items():
        with mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop):
            try:
                pkgutil.resolve_name(target)()
            except _Parsing as stopped:
                yield from describe_command(f"command {name}", stopped.args[0])


def describe_command(name, parser):
    """Yields (name, facts) for an argparse parser, its flags and its subcommands."""
    parameters = []
    for action in parser._actions:
        default = Parameter.empty if action.required else action.default
        if isinstance(action, argparse._SubParsersAction):
            for word, subcommand in action.choices.items():
                yield from describe_command(f"{name} {word}", subcommand)
        elif not action.option_strings:
            parameters.append(_parameter(action.dest, "POSITIONAL_ONLY", default))
        for flag in action.option_strings:
            parameters.append(_parameter(flag, "KEYWORD_ONLY", default))
            yield f"{name} {flag}", {"nargs": action.nargs}
    yield name, {"parameters": sorted(parameters, key=lambda each: each["kind"] == "KEYWORD_ONLY")}
