"""The names that a bridge needs and its framework does not promise to keep."""

from importlib.metadata import version
from pkgutil import resolve_name

from pytest_advisors.values._errors import AdvisorsError

__tracebackhide__ = True


def require(distribution: str, *names: str) -> None:
    """Fails unless each "module:attribute" exists, as a bridge would else go wrong in silence."""
    for name in names:
        try:
            resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise gone(distribution, name) from error


def gone(distribution: str, what: str) -> AdvisorsError:
    return AdvisorsError(
        f"pytest-advisors relies on {what}, which {distribution} {version(distribution)} does not "
        f"have. Upgrade pytest-advisors, or install an earlier {distribution}."
    )
