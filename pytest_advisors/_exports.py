"""Where each public name lives, read from the imports of `_api` without running them."""

import dis
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Any

import pytest_advisors


def _imports(importer: str) -> Iterator[tuple[str, str]]:
    # Past pytest's import hook, whose loader gives out no code.
    spec: Any = PathFinder.find_spec(importer, pytest_advisors.__path__)
    module = ""
    # From the bytecode, because a packaged application may come without sources.
    for step in dis.get_instructions(spec.loader.get_code(importer)):
        if step.opname == "IMPORT_NAME":
            module = step.argval
        elif step.opname == "IMPORT_FROM":
            yield step.argval, module


MODULE_OF = dict(_imports("pytest_advisors._api"))
