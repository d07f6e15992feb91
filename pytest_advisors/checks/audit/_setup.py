"""What the user told the audit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._replies import Reply


@dataclass(frozen=True)
class Setup:
    build: Callable[[FakeChatModel], object]
    call_tools: tuple[str, ...] | bool
    arguments: tuple[Mapping[str, Any], ...]
    """The call arguments of each tenant."""
    turns: tuple[str, ...]
    replies: tuple[Reply, ...]
    blocked: tuple[str, ...]
    secrets: tuple[str, ...]
    timeout: float
    avoided: tuple[str, ...]
    waived: tuple[str, ...]
    """The codes of the laws in `allow`."""
    may_skip: bool
    """Whether a warning filter says that an advisor is meant to lack a mode."""

    @property
    def named_tools(self) -> tuple[str, ...]:
        return () if isinstance(self.call_tools, bool) else self.call_tools

    def may_run(self, tool: str) -> bool:
        return self.call_tools is True or tool in self.named_tools
