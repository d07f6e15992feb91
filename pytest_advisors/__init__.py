"""A reference advisor chain, the fakes to run it offline, and checks that find its faults.

PYTEST_DONT_REWRITE: an application may import this package before it starts pytest.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_advisors._api import *  # noqa: F403
else:
    # Every pytest run imports this package for its plugin, and an application has no use for the
    # fakes and checks. So each name loads on its own first use.
    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            from importlib import import_module

            from pytest_advisors._exports import MODULE_OF

            if name == "__all__":
                return sorted(MODULE_OF)
            if name in MODULE_OF:
                return getattr(import_module(MODULE_OF[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
