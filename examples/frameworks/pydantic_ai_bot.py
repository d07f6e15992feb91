"""A bot on pydantic-ai: guard, retrieval and a tool, with a redactor and a fallback to try."""

import asyncio
from dataclasses import dataclass, replace

from pydantic_ai import Agent, ModelResponse, TextPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import SkipModelRequest

from pytest_advisors import VectorStore


def order_status(order_id: str) -> str:
    """Looks up where an order is."""
    return f"{order_id} has shipped"


class Guard(AbstractCapability):
    async def before_model_request(self, ctx, request_context):
        if "password" in ctx.prompt:
            raise SkipModelRequest(ModelResponse([TextPart("Please keep that to yourself.")]))
        return request_context


@dataclass
class Retrieval(AbstractCapability):
    store: VectorStore

    async def before_model_request(self, ctx, request_context):
        found = [each.text for each in self.store.search(ctx.prompt)]
        request_context.messages[0].parts[-1].content = "\n".join([ctx.prompt, *found])
        return request_context


class Redactor(AbstractCapability):
    async def after_model_request(self, ctx, *, request_context, response):
        return replace(response, parts=[TextPart(response.text.replace("hunter2", "***"))])


class Apology(AbstractCapability):
    async def on_model_request_error(self, ctx, *, request_context, error):
        return ModelResponse([TextPart("Sorry, please try later.")])


def support_bot(model, layers):
    return Agent(model, instructions="Be brief.", tools=[order_status], capabilities=layers)


def ask(bot, question):
    return asyncio.run(bot.run(question)).output
