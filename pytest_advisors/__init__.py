"""A reference advisor chain, the fakes to run it offline, and checks that find its faults.

PYTEST_DONT_REWRITE: an application may import this package before it starts pytest.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_advisors._api import *  # noqa: F403
else:
    # Every pytest run imports this package for its plugin, so the names load on first use.
    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "__all__" or not name.startswith("_"):
            api = import_module("pytest_advisors._api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
