"""Everything public has a docstring that names its arguments. The API reference is made of them."""

import ast
import dataclasses
import inspect
import re
from functools import cached_property

from pydantic import BaseModel

from pytest_advisors import Advisor, CallAdvisor, StreamAdvisor, Verdict
from tests.support import ROOT
from tests.test_package import public_modules


def is_ours(value):
    return getattr(value, "__module__", "").startswith("pytest_advisors")


def is_foreign(cls, member):
    """Such as pydantic's `model_post_init`, which its own documentation explains."""
    return any(issubclass(cls, base) and member in vars(base) for base in (BaseModel, dict))


def unexplained(name, doc, arguments=()):
    """An argument counts as explained in `backticks`, or as an entry of a section like Args."""
    if not doc:
        yield f"{name} has no docstring"
        return
    quoted = re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", doc)))
    entries = re.findall(r"^\s+\**(\w+):", doc, re.MULTILINE)
    if missing := [each for each in arguments if each not in [*quoted, *entries, "self", "cls"]]:
        yield f"{name} does not explain {', '.join(missing)}"


def own_doc(value):
    """Not the signature that dataclasses and named tuples put in place of a docstring."""
    doc = value.__doc__ or ""
    return "" if doc.startswith(f"{getattr(value, '__name__', '')}(") else doc


def arguments_of(function):
    return [name for name in inspect.signature(function).parameters if name[0] != "_"]


def fields_of(cls):
    if issubclass(cls, BaseModel):
        return [name for name in cls.model_fields if name in cls.__annotations__]
    if dataclasses.is_dataclass(cls):
        return [each.name for each in dataclasses.fields(cls) if each.init and each.name[0] != "_"]
    return list(cls.__annotations__) if issubclass(cls, dict | tuple) else []


def class_problems(name, cls):
    family = [each for each in cls.__mro__ if is_ours(each)]
    init = cls.__init__ if is_ours(cls.__init__) else None
    arguments = fields_of(cls) or (arguments_of(init) if init else [])
    yield from unexplained(name, own_doc(cls) and f"{cls.__doc__}\n{init.__doc__}", arguments)
    for member in sorted({each for base in family for each in vars(base)}):
        if (member[0] == "_" and member != "__call__") or is_foreign(cls, member):
            continue
        owners = [base for base in family if member in vars(base)]
        value = vars(owners[0])[member]
        label = f"{owners[0].__module__}.{owners[0].__qualname__}.{member}"
        # An override may leave the explaining to the interface that it implements.
        doc = "\n".join(filter(None, (vars(base)[member].__doc__ for base in owners)))
        if inspect.isclass(value):
            yield from unexplained(label, own_doc(value), fields_of(value))
        elif isinstance(value, property | cached_property):
            yield from unexplained(label, doc)
        elif inspect.isroutine(value) or is_fixture(value):
            # pytest supplies the arguments of tests and fixtures.
            supplied = member.startswith("test_") or is_fixture(value)
            yield from unexplained(
                label, doc, () if supplied else arguments_of(getattr(cls, member))
            )


def is_fixture(value):
    return hasattr(value, "_fixture_function_marker") or hasattr(value, "_pytestfixturefunction")


def problems(name, value):
    if inspect.isclass(value):
        yield from class_problems(name, value)
    elif inspect.isfunction(value):
        yield from unexplained(name, value.__doc__, arguments_of(value))


def test_public_classes_and_functions():
    found = {
        problem
        for module in public_modules()
        for value in (getattr(module, name) for name in getattr(module, "__all__", ()))
        if is_ours(value) and value is not Verdict  # Its docstring is part of a default prompt.
        for problem in problems(f"{value.__module__}.{getattr(value, '__name__', '')}", value)
    }
    assert not found, "\n".join(sorted(found))


def functions_in(source):
    kinds = ast.FunctionDef | ast.AsyncFunctionDef
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]


def test_the_hooks_that_only_type_checkers_see():
    declared = functions_in("".join(map(inspect.getsource, (Advisor, CallAdvisor, StreamAdvisor))))
    hooks = [each for each in declared if each.name[0] != "_"]
    assert {"advise", "before", "after"} <= {hook.name for hook in hooks}
    for hook in hooks:
        arguments = [each.arg for each in ast.walk(hook.args) if isinstance(each, ast.arg)]
        assert not list(unexplained(hook.name, ast.get_docstring(hook), arguments))


def test_fixtures():
    fixtures = {
        function.name: ast.get_docstring(function)
        for path in ROOT.glob("pytest_advisors/plugin/*.py")
        for function in functions_in(path.read_text("utf-8"))
        if any(ast.unparse(each).startswith("pytest.fixture") for each in function.decorator_list)
    }
    assert {"fake_model", "recorded_llm_api"} <= set(fixtures)
    assert [name for name, doc in fixtures.items() if not doc and name[0] != "_"] == []


def test_what_counts_as_a_gap():
    class Sample:
        """Holds `size` things."""

        def __init__(self, size, colour): ...

        def bare(self): ...

        def partly(self, one, two):
            """Takes two.

            Args:
                one: The first.
            """

    Sample.__module__ = Sample.__init__.__module__ = "pytest_advisors"
    assert [each.split(".")[-1] for each in problems("Sample", Sample)] == [
        "Sample does not explain colour",
        "bare has no docstring",
        "partly does not explain two",
    ]
