"""A FastAPI service that streams answers as server-sent events.

Run it with `uvicorn --factory chat_service:create_app`, behind a gateway that sets X-User.
"""

import logging
import os
from functools import cache
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Header
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from pytest_advisors import (
    AdvisorsError,
    AsyncStream,
    ChatClient,
    InMemoryUsageStore,
    MessageWindowChatMemory,
    RetryAdvisor,
    ToolCallingAdvisor,
    reference_chain,
)

router = APIRouter()


def order_status(order_id: str) -> str:
    """Looks up where an order is."""
    return f"{order_id} has shipped."


def make_bot(model, memory, usage):
    # With the user in its scope, nobody can read another's conversation by guessing its id.
    chain = reference_chain(memory=memory, scope=["user_id"], usage=usage, logger=False)
    tools = ToolCallingAdvisor([order_status], parallel=True, events=True)
    return ChatClient(model, [*chain, tools, RetryAdvisor()], system="You help a shop's customers.")


@cache
def get_bot():
    """One client serves all requests. With several workers, use the SQL or Redis stores."""
    from pytest_advisors.integrations.openai import OpenAIChatModel

    model = OpenAIChatModel(os.environ["CHAT_MODEL"], max_retries=0)
    return make_bot(model, MessageWindowChatMemory(), InMemoryUsageStore())


class Question(BaseModel):
    text: str = Field(pattern=r"\S", max_length=20_000)
    conversation_id: str = Field(pattern=r"\S", max_length=100)


async def open_answer(
    question: Question,
    bot: Annotated[ChatClient, Depends(get_bot)],
    x_user: Annotated[str, Header(pattern=r"\S")],
):
    """FastAPI always closes a dependency, so the model stops as soon as the client hangs up."""
    async with bot.astream(
        question.text, conversation_id=question.conversation_id, context={"user_id": x_user}
    ) as answer:
        yield answer


@router.post("/chat", response_class=EventSourceResponse)
async def chat(answer: Annotated[AsyncStream, Depends(open_answer)]):
    """Ends with "done" or "error". The status is 200 either way, since it is sent first."""
    try:
        async for chunk in answer:
            if chunk.text:
                yield ServerSentEvent(event="text", data=chunk.text)
            elif call := chunk.tool_started:
                yield ServerSentEvent(event="tool", data={"id": call.id, "name": call.name})
            elif result := chunk.tool_result:
                done = {"id": result.tool_call_id, "failed": result.is_error}
                yield ServerSentEvent(event="tool_done", data=done)
    except AdvisorsError:
        logging.getLogger(__name__).exception("A chat request failed.")
        yield ServerSentEvent(event="error", data="Something went wrong. Please ask again.")
    else:
        yield ServerSentEvent(event="done", data=answer.response.finish_reason)


def create_app():
    app = FastAPI()
    app.include_router(router)
    return app
