"""The base of the frozen values."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, NoReturn, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from pytest_advisors.values._vain_comparisons import warn_if_vain

T = TypeVar("T")
_new = object.__new__
_set_fields, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in (
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    )
)


class FrozenDict(dict[str, Any]):
    """A read-only mapping that, unlike MappingProxyType, can be copied, pickled and hashed."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        __tracebackhide__ = True
        raise TypeError(
            "This mapping is read-only. Make a changed copy of its owner, "
            "for example request.with_context(key=value)."
        )

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return FrozenDict, (dict(self),)


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    return type(value)(map(_copied, value)) if type(value) in (list, tuple, set) else value


def frozen_copy(mapping: Mapping[str, Any]) -> FrozenDict:
    """A mapping that stays as it is when its giver later changes a list or dict in it."""
    return FrozenDict({key: _copied(value) for key, value in mapping.items()})


EMPTY = FrozenDict()
ReadOnly = Annotated[dict[str, Any], AfterValidator(FrozenDict)]
Copied = Annotated[dict[str, Any], AfterValidator(frozen_copy)]


def if_set(default: T) -> T:
    """A keyword-only field that dumps and reprs leave out while it is empty."""
    return Field(default=default, kw_only=True, exclude_if=operator.not_)


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def _with(self, **changes: Any) -> Self:
        """A copy with trusted changes. It is on every request's path; model_copy is slower."""
        copy = _new(type(self))
        _set_fields(copy, self.__dict__ | changes)
        _set_given(copy, self.__pydantic_fields_set__.union(changes))
        _set_extra(copy, None)
        _set_private(copy, None)
        return copy

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        fields = type(self).model_fields
        for name, value in super().__repr_args__():
            unwanted = fields[name].exclude_if if name in fields else None
            if not (unwanted and unwanted(value)):
                yield name, value

    def _compared(self) -> tuple[object, ...]:
        return tuple(self.__dict__.values())

    def __eq__(self, other: object) -> bool:
        __tracebackhide__ = True
        warn_if_vain(self, other)
        if not isinstance(other, Value) or type(other) is not type(self):
            return NotImplemented
        return self._compared() == other._compared()

    def __hash__(self) -> int:
        # model_copy leaves a dict as it was given.
        return hash(tuple(FrozenDict(v) if type(v) is dict else v for v in self._compared()))


class Record(Value):
    """A value whose fields may also be given by position."""

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        """Subclasses pass `kw_only=False` for type checkers to read."""
        super().__init_subclass__()

    def __init__(self, *values: Any, **fields: Any) -> None:
        declared = type(self).model_fields.items() if values else ()
        names = [name for name, field in declared if not field.kw_only][: len(values)]
        super().__init__(**dict(zip(names, values, strict=True)), **fields)


def one_or_many(items: T | Iterable[T], kind: type[T]) -> tuple[T, ...]:
    """Keeps a lone string or value from being taken apart as if it were a list."""
    return (items,) if isinstance(items, kind) else tuple(items)  # type: ignore[arg-type]
