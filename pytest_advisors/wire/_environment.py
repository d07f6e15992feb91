"""Keeps real credentials away from SDK clients that a test builds."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from types import ModuleType
from unittest.mock import patch

from pytest_advisors.providers._codec import DUMMY_KEY
from pytest_advisors.providers._codecs import CODECS
from pytest_advisors.wire._imports import once_imported

_CREDENTIALS = {name: value for codec in CODECS for name, value in codec.credentials.items()}
_DEFAULTS = {name: value for codec in CODECS for name, value in codec.defaults.items()}
_NO_SIDE_TRAFFIC = {
    # It would post traces to OpenAI from a thread, perhaps after the test.
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    # It would download newer copies of these tables.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
VARIABLES = {name: value for name, value in _CREDENTIALS.items() if value is not None}
VARIABLES |= _NO_SIDE_TRAFFIC


def variables_for(url: str) -> dict[str, str]:
    """What points a subprocess's SDKs at the server at `url`."""
    urls = {name: url + path for codec in CODECS for name, path in codec.base_urls.items()}
    return _unless_set(_DEFAULTS) | VARIABLES | urls


@contextmanager
def dummy_credentials() -> Iterator[None]:
    # With keys for both, openai's module-level client must be told which to use.
    kind = "azure" if "AZURE_OPENAI_ENDPOINT" in os.environ else "openai"
    variables = _CREDENTIALS | _unless_set(_DEFAULTS | {"OPENAI_API_TYPE": kind})
    sdk = vars(sys.modules["openai"]) if "openai" in sys.modules else {}
    api_type = sdk.get("api_type")
    sdk["api_type"] = api_type or kind
    try:
        with _variables(variables), no_side_traffic(), _dummy_google_identity():
            yield
    finally:
        sdk["api_type"] = api_type


def no_side_traffic() -> AbstractContextManager[None]:
    """Stops what frameworks send or fetch beside their calls to the model."""
    return _variables(_NO_SIDE_TRAFFIC)


@contextmanager
def _variables(values: Mapping[str, str | None]) -> Iterator[None]:
    real = {name: os.environ.get(name) for name in values}
    _set(values)
    try:
        yield
    finally:
        _set(real)


@contextmanager
def _dummy_google_identity() -> Iterator[None]:
    """Anthropic's client for Vertex AI asks Google to refresh even a token that is valid."""
    with ExitStack() as patches:

        def replace(auth: ModuleType) -> None:
            patches.enter_context(patch.object(auth, "default", _default_identity))

        with once_imported(["google.auth"], replace):
            yield


def _default_identity(*arguments: object, **keywords: object) -> tuple[object, str | None]:
    class Dummy(import_module("google.auth.credentials").Credentials):  # type: ignore[misc]
        def refresh(self, request: object) -> None:
            self.token = DUMMY_KEY

    return Dummy(), os.environ.get("GOOGLE_CLOUD_PROJECT")


def _unless_set(defaults: Mapping[str, str]) -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
