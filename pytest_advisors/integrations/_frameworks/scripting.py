"""What the frameworks' scripted models share."""

from dataclasses import replace

from pytest_advisors.core._messages import Message, read_tool_call
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._performance import Performance

__tracebackhide__ = True


def checked_fake(fake: object) -> FakeChatModel:
    if not isinstance(fake, FakeChatModel):
        raise TypeError(f"chat_model takes a FakeChatModel, such as fake_model; got {fake!r}.")
    return fake


def as_output_call(fake: FakeChatModel, performance: Performance, tool: str | None) -> Performance:
    """Frameworks ask for structured output through a tool, so a JSON reply becomes a call to it."""
    reply, response = performance
    if tool is None or response.tool_calls or not response.text.lstrip().startswith("{"):
        return performance
    message = Message.assistant(tool_calls=[read_tool_call(fake._new_id(), tool, response.text)])
    response = response._with(message=message, finish_reason="tool_calls")
    return Performance(replace(reply, chunks=None), response)
