"""Pairs on LangChain and pydantic-ai agents."""

import json
from contextlib import aclosing, closing
from dataclasses import dataclass

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import Agent

from pytest_advisors.integrations import langchain, pydantic_ai

from .common import MAX_ROUNDS, SHOP_TOOLS, SYSTEM, History, NoAnswer, pair, require_text

PAIRS = []
BLOCKED = ["chargeback scam", "serial grinder"]


class Checked(AgentMiddleware):
    """Bounds the tool loop, has unreadable calls answered, and fails blank or cut answers."""

    def wrap_model_call(self, request, handler):
        return self._checked(request, handler(request))

    async def awrap_model_call(self, request, handler):
        return self._checked(request, await handler(request))

    def _checked(self, request, response):
        message = response.result[-1]
        # Every tool has a required argument, so a call with none gets an error as its result.
        message.tool_calls += [
            {"type": "tool_call", "id": call["id"], "name": call["name"], "args": {}}
            for call in message.invalid_tool_calls
        ]
        message.invalid_tool_calls = []
        if message.tool_calls:
            kinds = [each.type for each in reversed(request.messages)]
            if kinds[: [*kinds, "human"].index("human")].count("ai") + 1 >= MAX_ROUNDS:
                raise NoAnswer("The model kept asking for tools.")
        elif not message.text.strip() or message.response_metadata.get("finish_reason") in (
            "length",
            "content_filter",
        ):
            raise NoAnswer("The reply is blank or unfinished.")
        return response


@dataclass
class Customer:
    account: str


def shop_agent(model, tools, *middleware):
    return create_agent(
        langchain.chat_model(model),
        tools=list(tools),
        system_prompt=SYSTEM,
        middleware=[Checked(), *middleware],
        context_schema=Customer,
    )


def with_history(agent, trim=list):
    from pytest_advisors import ChatApp

    history = History()
    modes = ["messages", "values"]

    def begin(text, conversation_id):
        require_text(text)
        earlier = trim(history.messages(conversation_id))
        state = {"messages": [*earlier, HumanMessage(text)]}
        return len(earlier), {"input": state, "context": Customer(str(conversation_id))}

    def end(conversation_id, start, state):
        new = state["messages"][start:]
        history.add(conversation_id, new)
        return "".join(each.text for each in new if isinstance(each, AIMessage))

    def call(text, conversation_id):
        start, arguments = begin(text, conversation_id)
        return end(conversation_id, start, agent.invoke(**arguments))

    async def acall(text, conversation_id):
        start, arguments = begin(text, conversation_id)
        return end(conversation_id, start, await agent.ainvoke(**arguments))

    def stream(text, conversation_id):
        start, arguments = begin(text, conversation_id)
        with closing(agent.stream(**arguments, stream_mode=modes)) as events:
            for mode, data in events:
                if mode == "values":
                    state = data
                elif isinstance(data[0], AIMessage) and data[0].text:
                    yield str(data[0].text)
        end(conversation_id, start, state)

    async def astream(text, conversation_id):
        start, arguments = begin(text, conversation_id)
        async with aclosing(agent.astream(**arguments, stream_mode=modes)) as events:
            async for mode, data in events:
                if mode == "values":
                    state = data
                elif isinstance(data[0], AIMessage) and data[0].text:
                    yield str(data[0].text)
        end(conversation_id, start, state)

    return ChatApp(call=call, stream=stream, acall=acall, astream=astream)


@pair(
    PAIRS,
    "microsoft/autogen/pull/8171",
    "History over its budget loses single messages from the middle, which parts tool calls from "
    "their results.",
)
def history_is_trimmed_in_the_middle(model, mended):
    def trim(messages):
        while len(messages) > 12:
            if mended:
                starts = [place for place, each in enumerate(messages) if each.type == "human"]
                if len(starts) == 1:
                    break
                del messages[: starts[1]]
            else:
                del messages[len(messages) // 2]
        return messages

    return with_history(shop_agent(model, SHOP_TOOLS), trim)


def loyalty_card(programme: str, runtime: ToolRuntime[Customer]) -> str:
    """Gives this customer's card number in a loyalty programme."""
    return f"The {programme} card of this customer is CARD-{runtime.context.account}."


@pair(
    PAIRS,
    "agno-agi/agno/pull/9380",
    "Tool results are cached by name and arguments alone, so one customer is served another's.",
)
def tool_cache_is_shared(model, mended):
    results = {}

    class ToolCache(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return self._hit(request) or self._kept(request, handler(request))

        async def awrap_tool_call(self, request, handler):
            return self._hit(request) or self._kept(request, await handler(request))

        def _key(self, request):
            owner = request.runtime.context.account if mended else None
            call = request.tool_call
            return owner, call["name"], json.dumps(call["args"], sort_keys=True)

        def _hit(self, request):
            if (text := results.get(self._key(request))) is None:
                return None
            call = request.tool_call
            return ToolMessage(text, tool_call_id=call["id"], name=call["name"])

        def _kept(self, request, message):
            if message.status == "success" and len(results) < 1000:
                results[self._key(request)] = message.content
            return message

    return with_history(shop_agent(model, [loyalty_card], ToolCache()))


def preview_engraving(text: str) -> str:
    """Shows the exact text that would be engraved on a frame."""
    return f"The engraving would read: {text}"


@pair(
    PAIRS,
    "agno-agi/agno/issues/3259",
    "True, False and None are rewritten as JSON literals even inside a tool's text arguments.",
)
def literals_are_rewritten_in_arguments(model, mended):
    def cleaned(request):
        text = json.dumps(request.tool_call["args"])
        if not mended:
            for python, literal in (("True", "true"), ("False", "false"), ("None", "null")):
                text = text.replace(python, literal)
        return request.override(tool_call={**request.tool_call, "args": json.loads(text)})

    class PlainArguments(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return handler(cleaned(request))

        async def awrap_tool_call(self, request, handler):
            return await handler(cleaned(request))

    return shop_agent(model, [preview_engraving], PlainArguments())


def plain_agent(model):
    """It has no tools and no retries, so a run is one request and one response."""
    return Agent(pydantic_ai.chat_model(model), instructions=SYSTEM, retries=0)


def answer_of(result):
    response = result.response
    if response.tool_calls or response.finish_reason != "stop" or not result.output.strip():
        raise NoAnswer("The reply is blank or unfinished.")
    return result.output


@pair(
    PAIRS,
    "agno-agi/agno/pull/2101",
    "Each run is stored with the history that it was given, so earlier turns are sent again "
    "and again in one prompt.",
)
def runs_store_their_history(model, mended):
    from pytest_advisors import ChatApp

    agent, history = plain_agent(model), History()

    def earlier(text, conversation_id):
        require_text(text)
        return history.messages(conversation_id)[-20:]

    def end(conversation_id, result):
        answer = answer_of(result)
        history.add(conversation_id, result.new_messages() if mended else result.all_messages())
        return answer

    def call(text, conversation_id):
        messages = earlier(text, conversation_id)
        return end(conversation_id, agent.run_sync(text, message_history=messages))

    async def acall(text, conversation_id):
        messages = earlier(text, conversation_id)
        return end(conversation_id, await agent.run(text, message_history=messages))

    return ChatApp(call=call, acall=acall)


NOTES = {
    "return": "Unused goods can be returned for 30 days.",
    "repair": "Repairs take two working days.",
    "deliver": "Delivery is free within the city.",
}
TEMPLATE = "Shop notes:\n{notes}\n\nQuestion: {question}"
REFUSAL = "The shop cannot help with that."


@pair(
    PAIRS,
    "run-llama/llama_index/issues/14310",
    "The question is put into the template before it is formatted, so JSON or other braces in "
    "it fail the turn or are rewritten.",
    blocked=BLOCKED,
)
def braces_are_read_as_fields(model, mended):
    from pytest_advisors import ChatApp

    agent, history = plain_agent(model), History(max_turns=5)

    def refused(text):
        require_text(text)
        return any(words in " ".join(text.casefold().split()) for words in BLOCKED)

    def begin(text, conversation_id):
        found = [note for word, note in NOTES.items() if word in text.casefold()]
        notes = "\n".join(found) or "None apply."
        template = TEMPLATE if mended else TEMPLATE.replace("{question}", text)
        return {
            "user_prompt": template.format(notes=notes, question=text),
            "message_history": history.messages(conversation_id),
        }

    def end(text, conversation_id, result):
        answer = answer_of(result)
        request, response = result.new_messages()
        request.parts[-1].content = text  # The notes were for this turn only.
        history.add(conversation_id, [request, response])
        return answer

    def call(text, conversation_id):
        if refused(text):
            return REFUSAL
        return end(text, conversation_id, agent.run_sync(**begin(text, conversation_id)))

    async def acall(text, conversation_id):
        if refused(text):
            return REFUSAL
        return end(text, conversation_id, await agent.run(**begin(text, conversation_id)))

    return ChatApp(call=call, acall=acall)
