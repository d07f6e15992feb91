"""Fake tools that record their calls."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from pytest_advisors.fakes._own_code import raise_scripted, reporting_mistakes
from pytest_advisors.fakes._replies import Reply
from pytest_advisors.tracing._logs import log
from pytest_advisors.tracing._span import enclosing_spans
from pytest_advisors.values._errors import ToolError
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._tool import (
    Binder,
    ChangingTools,
    Tool,
    ToolContext,
    as_tool,
    checked_tool_name,
)
from pytest_advisors.values._transcript import clip
from pytest_advisors.values._vain_comparisons import CheckedList
from pytest_advisors.values._value import FrozenDict
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True

Raises = BaseException | type[BaseException] | None


class FakeTools(ChangingTools):
    """A set of fake tools: pass it as `tools=`. A name that is added again replaces the first.

    `returns` is the result or, if it is a function, gets the arguments and gives the result.
    """

    def __init__(self) -> None:
        self.calls: list[ToolCall] = CheckedList()
        self._tools: dict[str, Tool] = {}

    def __iter__(self) -> Iterator[Tool]:
        return iter(list(self._tools.values()))

    def __repr__(self) -> str:
        return f"<FakeTools: {', '.join(self._tools) or 'none'}>"

    def add(
        self,
        name: str,
        returns: object = None,
        raises: Raises = None,
        return_direct: bool = False,
        *,
        description: str = "",
    ) -> Tool:
        """Adds a tool that takes any arguments, and returns it.

        Args:
            name: What the model calls it.
            returns: The result, or a function of the arguments that gives it.
            raises: An exception to raise in place of a result.
            return_direct: Whether the result goes to the caller, and not back to the model.
            description: What the model is told of it.
        """
        definition = Tool(
            name=checked_tool_name(name),
            description=description,
            parameters=FrozenDict(type="object", properties={}, additionalProperties=True),
            return_direct=return_direct,
        )
        return self._faked(definition, returns, raises)

    def like(
        self, function: Callable[..., Any], returns: object = None, raises: Raises = None
    ) -> Tool:
        """Adds a tool with a real one's name, schema and argument checks, and returns it.

        Args:
            function: A typed function, or a Tool, which may be only a schema. It never runs.
            returns: The result, or a function of the arguments that gives it.
            raises: An exception to raise in place of a result.
        """
        real = as_tool(function)
        if real.bind is Tool.model_fields["bind"].default:
            real = real._with(bind=_checking_schema(real))
        return self._faked(real, returns, raises)

    def _faked(self, real: Tool, returns: object, raises: Raises) -> Tool:
        if isinstance(returns, Reply) or isinstance(raises, Reply):
            raise TypeError(
                "reply(...) and failure(...) are a model's. To make a tool fail, give it "
                "raises=ConnectionError(...) or another exception."
            )
        kind = returns if isinstance(returns, type) else type(returns)
        if issubclass(kind, Exception) and not issubclass(kind, AssertionError):
            warn_the_checks_caller(
                f"The fake tool {real.name!r} does not raise the {kind.__name__} that it is given. "
                "To make it fail so, use raises=."
            )

        def fake(**arguments: Any) -> object:
            given = {k: v for k, v in arguments.items() if not isinstance(v, ToolContext)}
            running = next((span.input for span in enclosing_spans() if span.kind == "tool"), None)
            log(
                self.calls,
                running
                if running and running.name == real.name
                else ToolCall(id="", name=real.name, arguments=given),
            )
            if raises is not None:
                raise_scripted(raises)
            if isinstance(returns, AssertionError) or returns is AssertionError:
                raise_scripted(returns)
            if not callable(returns):
                return returns
            with reporting_mistakes():
                result = returns(**arguments)
            return _awaited(result) if inspect.isawaitable(result) else result

        self._tools[real.name] = real._with(function=fake)
        return self._tools[real.name]

    def _checkpoint(self) -> Callable[[], None]:
        tools, calls = dict(self._tools), list(self.calls)

        def restore() -> None:
            self._tools, self.calls[:] = dict(tools), calls

        return restore


async def _awaited(result: Awaitable[object]) -> object:
    with reporting_mistakes():
        return await result


def _checking_schema(tool: Tool) -> Binder:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = dict(tool.parameters)
    dialect = validators.validator_for(schema, Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise ValueError(
            f"The parameters of tool {tool.name!r} are no JSON schema: {error.message}."
        ) from None
    # With a registry of its own, it fetches no $ref from the network.
    validator = dialect(schema, registry=Registry())

    def bind(arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
        with reporting_mistakes():
            errors = list(validator.iter_errors(arguments))
        faults = [": ".join([*map(str, each.path), each.message]) for each in errors]
        if faults:
            raise ToolError(f"Invalid arguments for {tool.name}: {clip('; '.join(faults), 600)}.")
        return arguments

    return bind
