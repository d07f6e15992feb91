"""Sample use, for mypy. Each ignore is an error that it must find: an unused one fails too."""

from collections.abc import Iterator
from typing import assert_type

from pydantic import BaseModel
from typing_extensions import override

from pytest_advisors import (
    Advisor,
    BlockingChain,
    CallAdvisor,
    Chain,
    ChatClient,
    Chunk,
    Document,
    FakeChatModel,
    Message,
    Prompt,
    Request,
    Response,
    Span,
    StreamAdvisor,
    Tool,
    ToolCall,
    Usage,
    reply,
    tool,
)
from pytest_advisors.types import Mode, Part, Reply


class Plain(Advisor):
    @override
    def before(self, request: Request) -> Request:
        return request

    @override
    def after(self, response: Response) -> Response:
        return response


class Waiting(Advisor):
    @override
    async def before(self, request: Request) -> Request:
        return request

    @override
    async def after(self, response: Response) -> Response:
        return response

    @override
    async def advise(self, request: Request, chain: Chain) -> Response:
        assert_type(chain.mode, Mode)
        assert_type(chain.span, Span)
        return await chain.next(request)


class Blocking(CallAdvisor, StreamAdvisor):
    @override
    def advise_call(self, request: Request, chain: BlockingChain) -> Response:
        return chain.next_call(request)

    @override
    def advise_stream(self, request: Request, chain: BlockingChain) -> Iterator[Chunk]:
        yield from chain.next_stream(request)


class Wrong(Advisor):
    def before(self, request: Request) -> None: ...  # type: ignore[override]

    async def after(self, response: Request) -> Response:  # type: ignore[override]
        raise NotImplementedError

    def advise(self, request: Request, chain: Chain) -> Response:  # type: ignore[override]
        raise NotImplementedError

    @override
    def befor(self, request: Request) -> Request:  # type: ignore[misc]
        return request


class City(BaseModel):
    name: str


@tool
def stock(item: str) -> int:
    return 4


@tool(name="price")
def cost(item: str) -> float:
    return 1.5


class Shelf:
    @tool(needs_approval=True)
    def take(self, item: str) -> int:
        return 1


async def use(client: ChatClient) -> None:
    assert_type(client.call("Where?", output=City).output, City)
    assert_type((await client.acall("Where?", output=City)).output, City)
    assert_type(client.stream("Where?", output=City).response.output, City)
    assert_type(client.astream("Where?", output=City).response.output, City)
    assert_type(client.call("Where?", output=list[City]).output, list[City])
    assert_type(client.call("Hi").text, str)
    if paused := client.call("Hi").paused:
        client.call(paused.approve(paused.calls[0].id))
    client.call("Hi", conversation="c1")  # type: ignore[call-arg]


assert_type(stock("bolt"), int)
assert_type(cost(item="bolt"), float)
assert_type(Shelf().take("bolt"), int)
stock(4)  # type: ignore[arg-type]
tools: list[Tool] = [stock, cost]
ChatClient(FakeChatModel(), [Plain(), Waiting(), Blocking()], tools=[stock, cost])
Document("text", id="x")
Document(4)  # type: ignore[arg-type]
Usage(10, 2)
Prompt(messages=[Message.user("Hi")], tools=[stock])
Prompt(messages=["Hi"])  # type: ignore[list-item]
assert_type(Message(role="assistant", tool_calls=[ToolCall("1", "stock")]).parts[0], Part)
assert_type(reply("Hi"), Reply)
