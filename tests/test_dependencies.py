import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def names(requirements):
    return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
            yield module.partition(".")[0]


def test_every_library_that_we_import_is_declared():
    required = names(PROJECT["dependencies"])
    optional = names(each for extra in PROJECT["optional-dependencies"].values() for each in extra)
    providers, undeclared = packages_distributions(), set()
    for path in ROOT.glob("pytest_advisors/**/*.py"):
        # These folders load only when the user has the library.
        is_optional = {"integrations", "libraries"} & set(path.relative_to(ROOT).parts)
        declared = required | optional if is_optional else required
        for module in set(imported(path)) - sys.stdlib_module_names - {"pytest_advisors"}:
            if not names(providers[module]) & declared:
                undeclared.add(f"{module} in {path.name}")
    assert undeclared == set()
