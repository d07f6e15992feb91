"""Tools: what a model is told about them, and how a typed function becomes one."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from types import MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    get_args,
    overload,
)

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from pytest_advisors.values._foreign import foreign_advice
from pytest_advisors.values._value import FrozenDict, ReadOnly, Value

__tracebackhide__ = True

# The names that providers accept.
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ToolContext(FrozenDict):
    """Annotate a tool's parameter with this to get the request's context. The model never does."""


Binder: TypeAlias = Callable[[dict[str, Any], ToolContext], dict[str, Any]]
NeedsApproval: TypeAlias = bool | Callable[[dict[str, Any]], object]


def _unchecked(arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
    return arguments


class Tool(Value):
    """A tool as a model sees it and, outside comparison, the function behind it.

    One with no function is only offered: a call to it goes back to the caller.

    Attributes:
        name: What the model calls it.
        description: What the model is told of it.
        parameters: The JSON schema of its arguments.
        return_direct: Makes its result the answer, with no further model call.
        needs_approval: Whether the run pauses before a call. See `tool`.
        function: What runs.
        bind: Turns the model's arguments and the context into the function's keyword arguments.
    """

    name: str
    description: str = ""
    parameters: ReadOnly = Field(
        default_factory=lambda: FrozenDict(type="object", properties={}),
    )
    return_direct: bool = Field(default=False, exclude=True, repr=False)
    needs_approval: NeedsApproval = Field(default=False, exclude=True, repr=False)
    function: Callable[..., Any] | None = Field(default=None, exclude=True, repr=False)
    bind: Binder = Field(default=_unchecked, exclude=True, repr=False)

    def _compared(self) -> tuple[object, ...]:
        return self.name, self.description, self.parameters

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the function itself with `args` and `kwargs`, unchecked."""
        if self.function is None:
            raise TypeError(f"Tool {self.name!r} is only a definition: it has no function to call.")
        return self.function(*args, **kwargs)


class _MethodTool(Tool):
    """A tool in a class body. Reading it from an instance binds it, as with any method."""

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        if instance is None or self.function is None:
            return self
        return Tool(**dict(self))._with(function=MethodType(self.function, instance))


Arguments = ParamSpec("Arguments")
Rest = ParamSpec("Rest")
Result = TypeVar("Result")
Owner = TypeVar("Owner")

if TYPE_CHECKING:

    class _TypedTool(Tool, Generic[Arguments, Result]):
        """What type checkers take `@tool` to return: a Tool with its function's signature."""

        def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result: ...

        @overload
        def __get__(self, instance: None, owner: type) -> Self: ...
        @overload
        def __get__(
            self: "_TypedTool[Concatenate[Owner, Rest], Result]", instance: Owner, owner: type
        ) -> "_TypedTool[Rest, Result]": ...
        @overload
        def __get__(self, instance: object, owner: type) -> Self: ...
        def __get__(self, instance: object, owner: type) -> Any: ...


Tools: TypeAlias = Iterable[Callable[..., Any]] | Callable[..., Any]


@overload
def tool(
    function: Callable[Arguments, Result],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    return_direct: bool = False,
    needs_approval: NeedsApproval = False,
) -> "_TypedTool[Arguments, Result]": ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    return_direct: bool = False,
    needs_approval: NeedsApproval = False,
) -> "Callable[[Callable[Arguments, Result]], _TypedTool[Arguments, Result]]": ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    return_direct: bool = False,
    needs_approval: NeedsApproval = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Makes a tool of a typed function or method, plain or async.

    Args:
        function: What runs. Its parameters are the tool's.
        name: What the model calls it. The default is the function's name.
        description: What the model is told of it. The default is the function's docstring.
        return_direct: Makes its result the answer, with no further model call.
        needs_approval: Pauses the run before each call, or before those for which this function
            of the checked arguments is true. See `PausedRun`.
    """

    def make(function: Callable[..., Any]) -> Tool:
        tool_name = checked_tool_name(name or str(getattr(function, "__name__", function)))
        is_method = _takes_self(function)
        signed = MethodType(function, object()) if is_method else function
        parameters, bind = _read_signature(tool_name, signed)
        return (_MethodTool if is_method else Tool)(
            name=tool_name,
            description=(inspect.getdoc(function) or "") if description is None else description,
            parameters=parameters,
            return_direct=return_direct,
            needs_approval=needs_approval,
            function=function,
            bind=bind,
        )

    return make if function is None else make(function)


def _takes_self(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else ()
    return next(iter(parameters), None) == "self"


def checked_tool_name(name: str) -> str:
    if not TOOL_NAME.fullmatch(name):
        raise ValueError(
            f"Providers reject the tool name {name!r}. Name it, as in tool(function, name=...), "
            "with up to 64 ASCII letters, digits, '_' or '-'."
        )
    return name


def as_tool(function: Callable[..., Any]) -> Tool:
    if isinstance(function, Tool):
        return function
    if not callable(function):
        advice = foreign_advice(function)
        shown = type(function).__name__ if advice else repr(function)
        raise TypeError(f"A tool is a typed function or a Tool, not {shown}.{advice}")
    return tool(function)


class ChangingTools(ABC):
    """Tools that may be added to after a client or advisor was given them."""

    @abstractmethod
    def __iter__(self) -> Iterator[Tool]: ...


def kept_tools(tools: Tools) -> Iterable[Tool]:
    return tools if isinstance(tools, ChangingTools) else as_tools(tools)


def as_tools(tools: Tools, *, after: Iterable[Tool] = ()) -> tuple[Tool, ...]:
    named = {each.name: each for each in after}
    functions: Any = [tools] if callable(tools) or _is_foreign(tools) else tools
    for each in map(as_tool, functions):
        if type(each) is _MethodTool:
            raise TypeError(
                f"Tool {each.name!r} is a method, and has no `self` yet. "
                f"Take it from an instance, as in tools=[instance.{each.name}]."
            )
        if named.setdefault(each.name, each).function != each.function:
            raise ValueError(
                f"Two tools are named {each.name!r}. Rename one with tool(function, name=...)."
            )
    return tuple(named.values())


def _is_foreign(tools: object) -> bool:
    return not isinstance(tools, list | tuple) and bool(foreign_advice(tools))


class _UntitledFields(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    """The JSON schema, less the titles that only repeat a field's name and cost tokens."""
    return shape.model_json_schema(schema_generator=_UntitledFields)


def _read_signature(name: str, function: Callable[..., Any]) -> tuple[dict[str, Any], Binder]:
    fields: dict[str, Any] = {}
    names: dict[str, str] = {}
    wants_context = []
    try:
        signature = inspect.signature(function, eval_str=True)
        for parameter in signature.parameters.values():
            hint = Any if parameter.annotation is parameter.empty else parameter.annotation
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"a model can fill only named parameters, not {parameter}")
            if ToolContext in (hint, *get_args(hint)):
                wants_context.append(parameter.name)
                continue
            # Stand-in field names let a parameter be called "schema", "json" or "_id".
            field = f"field_{len(fields)}"
            names[field] = parameter.name
            fields[field] = (
                hint,
                ... if parameter.default is parameter.empty else parameter.default,
            )
        config = ConfigDict(extra="forbid", alias_generator=names.__getitem__)
        shape = create_model(name, __config__=config, **fields)
        schema = schema_of(shape)
    except (NameError, TypeError, PydanticUserError) as error:
        raise TypeError(f"Cannot describe tool {name!r} to a model: {error}") from error
    del schema["title"]

    def bind(arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
        checked = {names[field]: value for field, value in shape.model_validate(arguments)}
        return checked | dict.fromkeys(wants_context, context)

    return schema, bind
