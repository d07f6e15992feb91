"""The classes that users subclass to write an advisor."""

from collections.abc import Awaitable, Collection, Iterable
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pytest_advisors.engine._blocking import BlockingChain
    from pytest_advisors.engine._chain import Chain
    from pytest_advisors.values._chunks import Chunk
    from pytest_advisors.values._requests import Request, Response

AdvisorRole = Literal[
    "observer", "guard", "memory", "retrieval", "tools", "judge", "validator", "approval", "retry"
]


class Advisor:
    """A layer around a model. Write any of these hooks, and it runs in all four modes:

    - `before(self, request) -> Request`, plain or async
    - `after(self, response) -> Response`, plain or async
    - `async advise(self, request, chain) -> Response`, for full control

    Pass `order` or `name` to give one instance its own place in the chain, or its own name in
    traces.
    """

    name: str = "Advisor"
    """What traces and checks call it. The default is the class's name."""
    order: int = 0
    """Lower is further out. Ties keep their listed order."""
    buffered: bool = True
    """Whether chunks wait for `after`. Set it to False if `after` only observes."""
    role: AdvisorRole | None = None
    provides: Collection[str] = ()
    requires: Collection[str] = ()
    """`role`, and the request's context keys that it `provides` and `requires`, are for lint."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls) and "name" not in cls.__annotations__:
            cls.name = cls.__name__

    def __init__(self, *, order: int | None = None, name: str | None = None) -> None:
        if order is not None:
            self.order = order
        if name is not None:
            self.name = name

    # For type checkers alone: at run time, an advisor has just the hooks that it wrote.
    if TYPE_CHECKING:

        def before(self, request: Request) -> Request | Awaitable[Request]:
            """Returns the `request` that the inner layers get. It may be plain or async."""

        def after(self, response: Response) -> Response | Awaitable[Response]:
            """Returns the `response` that the outer layers get. It may be plain or async."""

        async def advise(self, request: Request, chain: Chain) -> Response:
            """Answers the `request`, running the inner layers with `await chain.next(request)`."""

    def __repr__(self) -> str:
        return self.name


class CallAdvisor(Advisor):
    """Blocking code for `call` and `acall`; streams skip it, with a warning.

    Write `advise_call(self, request, chain) -> Response`, using `chain.next_call(request)`.

    It takes `order` and `name`, as any Advisor does.
    """

    if TYPE_CHECKING:

        def advise_call(self, request: Request, chain: BlockingChain) -> Response:
            """Answers the `request`, running the inner layers with `chain.next_call`."""


class StreamAdvisor(Advisor):
    """Blocking code for `stream` and `astream`; calls skip it, with a warning.

    Write a generator `advise_stream(self, request, chain)`, using `chain.next_stream(request)`.

    It takes `order` and `name`, as any Advisor does.
    """

    if TYPE_CHECKING:

        def advise_stream(self, request: Request, chain: BlockingChain) -> Iterable[Chunk]:
            """Yields the answer to the `request`, running inner layers with `chain.next_stream`."""


class Wrapper(Advisor):
    """Stands in for another advisor, under its name, order and role."""

    def __init__(self, advisor: Advisor, *, order: int | None, name: str | None) -> None:
        self.advisor = advisor
        self.name, self.order, self.role = advisor.name, advisor.order, advisor.role
        self.provides, self.requires = advisor.provides, advisor.requires
        super().__init__(order=order, name=name)


def unwrapped(advisor: Advisor) -> Advisor:
    while isinstance(advisor, Wrapper):
        advisor = advisor.advisor
    return advisor
