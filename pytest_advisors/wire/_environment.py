"""Keeps real credentials away from SDK clients that a test builds."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

DUMMY_KEY = "pytest-advisors-dummy-key"
VARIABLES = {
    "OPENAI_API_KEY": DUMMY_KEY,
    "ANTHROPIC_API_KEY": DUMMY_KEY,
    "AZURE_OPENAI_API_KEY": DUMMY_KEY,
    # It would post traces to OpenAI from a thread, perhaps after the test.
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
_REMOVED = ("ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN", "OPENAI_ADMIN_KEY")


@contextmanager
def dummy_credentials() -> Iterator[None]:
    # With keys for both, openai's module-level client must be told which to use.
    kind = "azure" if "AZURE_OPENAI_ENDPOINT" in os.environ else "openai"
    variables = VARIABLES | {"OPENAI_API_TYPE": os.environ.get("OPENAI_API_TYPE", kind)}
    real = {name: os.environ.pop(name) for name in (*variables, *_REMOVED) if name in os.environ}
    os.environ.update(variables)
    sdk = vars(sys.modules["openai"]) if "openai" in sys.modules else {}
    api_type = sdk.get("api_type")
    sdk["api_type"] = api_type or kind
    try:
        yield
    finally:
        sdk["api_type"] = api_type
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(real)
