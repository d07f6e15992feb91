"""Changes the texts in a JSON value."""

from collections.abc import Callable, Mapping
from typing import Any


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """JSON with every text in it changed."""
    if isinstance(value, Mapping):
        return {key: map_text(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
