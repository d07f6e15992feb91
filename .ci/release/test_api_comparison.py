"""The comparison finds each kind of break, and lets additions through."""

import argparse

import pytest
from api_comparison import breaks
from api_description import describe_command, describe_objects

PRELUDE = """
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypedDict
from pydantic import BaseModel, model_validator
class _Value(BaseModel, frozen=True, extra="forbid"): ...
class _Record(_Value):
    def __init__(self, *values, **fields):
        super().__init__(**dict(zip(type(self).model_fields, values)), **fields)
"""
FIELD = "class X(_Value): text: str = ''"
PROPERTY = """
class X(_Value):
    parts: tuple = ()
    text = property(lambda self: ''.join(self.parts))
"""
BY_INIT = PROPERTY + "    def __init__(self, *, text=None): super().__init__(parts=[text])"
BY_VALIDATOR = f"""{PROPERTY}
    @model_validator(mode='before')
    def _gather(given): return {{'parts': [given.pop('text', '')], **given}}
"""
TOTALS = "class _Usage(_Record): a: int = 0{}\nclass X(_Usage): requests: int = 0"
ABSTRACT = "class X(ABC):\n @abstractmethod\n def f(self): ..."
METHOD = "class X:\n def f(self): ..."
SETTER = "class X: a = property(print, print)"


def described(source):
    namespace = {"__name__": __name__}
    exec(PRELUDE + source, namespace)
    return describe_objects({name: namespace[name] for name in "XY" if name in namespace}, __name__)


@pytest.mark.parametrize(
    ("released", "today", "complaint"),
    [
        (METHOD, "", "X: is gone"),
        (METHOD, "class X: ...", "X.f: is gone"),
        ("def X(a): ...", "def X(): ...", "X: no longer takes a="),
        ("def X(a): ...", "def X(b=1): ...", "X: no longer takes a="),
        ("def X(a): ...", "def X(a=1, /): ...", "X: no longer takes a="),
        ("def X(a): ...", "def X(*, a): ...", "X: a is no longer positional argument 1"),
        ("def X(a=1): ...", "def X(b=1, a=1): ...", "X: a is no longer positional argument 1"),
        ("def X(a): ...", "def X(a, *, b): ...", "X: now requires b"),
        ("def X(a=1): ...", "def X(a=2): ...", "X: a defaulted to 1, and now to 2"),
        ("def X(a=1): ...", "def X(a): ...", "X: a defaulted to 1, and now to nothing"),
        ("def X(*a): ...", "def X(): ...", "X: no longer takes *a"),
        ("def X(**a): ...", "def X(): ...", "X: no longer takes **a"),
        ("def X(*a): ...", "def X(b=1, *a): ...", "X: b now takes an argument that went to *args"),
        ("def X(): ...", "async def X(): ...", "X: kind was 'function', and is now 'async"),
        ("class X: f = property(id)", METHOD, "X.f: kind was 'attribute'"),
        ("class X:\n @staticmethod\n def f(): ...", METHOD, "X.f: is no longer on the class"),
        ("class X:\n def f(self): self.a = 1", METHOD, "X.a: is gone"),
        ("class X:\n def __enter__(self): ...", "class X: ...", "X.__enter__: is gone"),
        ("class X: order = 1", "class X: order = 2", "X.order: value was 1, and is now 2"),
        (SETTER, "class X: a = property(print)", "X.a: is no longer writable"),
        ("class X: ...", "class X: __hash__ = None", "X: is no longer hashable"),
        ("class X(ValueError): ...", "class X(Exception): ...", "X: is no longer a ValueError"),
        ("class Y: ...\nclass X(Y): ...", "class Y: ...\nclass X: ...", "X: is no longer a Y"),
        (METHOD, ABSTRACT, "X: users must now supply f"),
        ("class X(TypedDict): ...", "class X(TypedDict): a: int", "X: users must now supply a"),
        (FIELD, PROPERTY, "X: no longer takes text="),
        (FIELD, "class X(_Value): text: str = 'a'", "X: text defaulted to '', and now to 'a'"),
        (FIELD, FIELD + "; role: str", "X: now requires role"),
        (TOTALS.format(""), TOTALS.format("; b: int = 0"), "X: requests is no longer positional"),
        ("class X(_Record): a: int", "class X(_Value): a: int", "X: a is no longer positional"),
        (
            "@dataclass\nclass X: a: int = 0",
            "@dataclass\nclass X: b: int = 0; a: int = 0",
            "X: a is no longer positional argument 1",
        ),
    ],
)
def test_a_break_is_named(released, today, complaint):
    [found] = breaks(described(released), described(today))
    assert found.startswith(complaint)


@pytest.mark.parametrize(
    ("released", "today"),
    [
        ("class X: ...", METHOD + "\nclass Y: ..."),
        ("def X(a): ...", "def X(a=1, b=2, *c, d=3, **e): ..."),
        ("def X(a, /, *b, **c): ...", "def X(d, *e, **f): ..."),
        ("def X(*, a, b): ...", "def X(b, a): ..."),
        (METHOD, "class _Base:\n def f(self): ...\nclass X(_Base): ..."),
        (ABSTRACT, METHOD),
        ("class X: a = property(print)", SETTER),
        ("class X(Exception): ...", "class X(ValueError): ..."),
        ("class X(_Record): a: int", "class X(_Record): a: int; b: int = 0"),
        (FIELD, BY_INIT),
        (FIELD, BY_VALIDATOR),
    ],
)
def test_an_addition_is_allowed(released, today):
    assert breaks(described(released), described(today)) == []


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"default": 1}, "run serve: --port defaulted to 0, and now to 1"),
        ({"required": True}, "run serve: --port defaulted to 0, and now to nothing"),
        ({"default": 0, "action": "count"}, "run serve --port: nargs was None, and is now 0"),
    ],
)
def test_a_changed_flag_is_named(options, complaint):
    def command(**options):
        parser = argparse.ArgumentParser()
        parser.add_subparsers().add_parser("serve").add_argument("--port", **options)
        return dict(describe_command("run", parser))

    assert breaks(command(default=0), command(**options)) == [complaint]


def test_an_empty_description_is_no_pass():
    with pytest.raises(ValueError, match="nothing would be checked"):
        breaks({}, described(METHOD))
