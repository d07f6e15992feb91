"""One module for each HTTP library. Its `patches` put the interceptor in front of the sockets."""

from collections.abc import Iterator
from typing import TypeAlias

# Each is an owner, the name of its attribute, and the attribute's new value.
Patches: TypeAlias = Iterator[tuple[object, str, object]]
