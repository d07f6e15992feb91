"""Pairs on LangChain and pydantic-ai agents, with the history kept by the application."""

import asyncio
import re
from contextlib import aclosing, closing

import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, hook_config
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai.capabilities import AbstractCapability

from pytest_advisors.integrations.langchain import chat_model as langchain_model
from pytest_advisors.integrations.pydantic_ai import chat_model as pydantic_model

from .common import MAX_ROUNDS, SYSTEM, TOOLS, History, NoAnswer, pair, require_text

SECRETS = ["sk-shop-7Qd41xVb92LmT0", "sk-shop-Zr55hKe08NwYp3"]
CUT_SHORT = ("length", "content_filter")


def masked(text):
    return re.sub(r"sk-shop-[A-Za-z0-9]{14}", "[key]", text)


def chat_app(**modes):
    from pytest_advisors import ChatApp

    return ChatApp(**modes)


class WholeReplies(AgentMiddleware):
    def _checked(self, request, response):
        reply = response.result[-1]
        if reply.response_metadata.get("finish_reason") in CUT_SHORT:
            raise NoAnswer("The reply was cut short.")
        if not (reply.text.strip() or reply.tool_calls or reply.invalid_tool_calls):
            raise NoAnswer("The reply is empty.")
        if not request.tools and (reply.tool_calls or reply.invalid_tool_calls):
            raise NoAnswer("The model asked for a tool, and there are none.")
        return response

    def wrap_model_call(self, request, handler):
        return self._checked(request, handler(request))

    async def awrap_model_call(self, request, handler):
        return self._checked(request, await handler(request))


class AnswerBrokenCalls(AgentMiddleware):
    @hook_config(can_jump_to=["model"])
    def after_model(self, state, runtime):
        reply = state["messages"][-1]
        errors = [
            ToolMessage(
                "Error: the arguments are not a valid JSON object.",
                tool_call_id=call["id"],
                status="error",
            )
            for call in reply.invalid_tool_calls
        ]
        if not errors:
            return None
        return {"messages": errors} | ({} if reply.tool_calls else {"jump_to": "model"})


class LimitRounds(AgentMiddleware):
    def before_model(self, state, runtime):
        rounds = 0
        for message in state["messages"]:
            rounds = 0 if message.type == "human" else rounds + (message.type == "ai")
        if rounds >= MAX_ROUNDS:
            raise NoAnswer("The model kept asking for tools.")


class MaskReplies(AgentMiddleware):
    def after_model(self, state, runtime):
        reply = state["messages"][-1]
        return {"messages": [AIMessage(masked(reply.text), id=reply.id)]}


def langchain_agent(model, *layers, tools=()):
    middleware = [LimitRounds(), WholeReplies(), *layers]
    return create_agent(
        langchain_model(model), list(tools), system_prompt=SYSTEM, middleware=middleware
    )


class Graph:
    """Runs a LangChain agent on the stored turns, and stores each finished one."""

    def __init__(self, agent, clean=str):
        self.agent, self.clean = agent, clean
        self.history = History()

    def opening(self, text, conversation_id):
        require_text(text)
        return [*self.history.messages(conversation_id), HumanMessage(self.clean(text))]

    def finish(self, conversation_id, sent, state):
        self.history.add(conversation_id, state["messages"][len(sent) - 1 :])
        return str(state["messages"][-1].text)

    def call(self, text, conversation_id):
        sent = self.opening(text, conversation_id)
        return self.finish(conversation_id, sent, self.agent.invoke({"messages": sent}))

    async def acall(self, text, conversation_id):
        sent = self.opening(text, conversation_id)
        return self.finish(conversation_id, sent, await self.agent.ainvoke({"messages": sent}))


def stream_skips_masking(model, mended):
    graph = Graph(langchain_agent(model, MaskReplies()), clean=masked)
    modes = ["values"] if mended else ["values", "messages"]

    def stream(text, conversation_id):
        sent = graph.opening(text, conversation_id)
        with closing(graph.agent.stream({"messages": sent}, stream_mode=modes)) as events:
            for mode, event in events:
                if mode == "values":
                    state = event
                elif event[1]["langgraph_node"] == "model" and event[0].text:
                    yield str(event[0].text)
        if mended:
            yield str(state["messages"][-1].text)
        graph.finish(conversation_id, sent, state)

    return chat_app(call=graph.call, acall=graph.acall, stream=stream)


def invalid_call_ends_run(model, mended):
    layers = [AnswerBrokenCalls()] if mended else []
    graph = Graph(langchain_agent(model, *layers, tools=TOOLS))
    return chat_app(call=graph.call, acall=graph.acall)


def stopped_turn_leaves_open_call(model, mended):
    graph = Graph(langchain_agent(model, AnswerBrokenCalls(), tools=TOOLS))

    class Progress:
        """Follows the states of one turn, and gives the text that each one adds."""

        def __init__(self, text, conversation_id):
            self.key, self.sent = conversation_id, graph.opening(text, conversation_id)
            self.state = {"messages": self.sent}

        def step(self, state):
            new = state["messages"][len(self.state["messages"]) :]
            self.state = state
            return [str(each.text) for each in new if each.type == "ai" and each.text]

        def __enter__(self):
            return self

        def __exit__(self, kind, error, traceback):
            cancelled = isinstance(error, GeneratorExit | asyncio.CancelledError)
            if error is None or (cancelled and not mended):
                graph.finish(self.key, self.sent, self.state)

    def stream(text, conversation_id):
        with (
            Progress(text, conversation_id) as turn,
            closing(graph.agent.stream(turn.state, stream_mode="values")) as states,
        ):
            for state in states:
                yield from turn.step(state)

    async def astream(text, conversation_id):
        with Progress(text, conversation_id) as turn:
            async with aclosing(graph.agent.astream(turn.state, stream_mode="values")) as states:
                async for state in states:
                    for piece in turn.step(state):
                        yield piece

    return chat_app(call=graph.call, acall=graph.acall, stream=stream, astream=astream)


class WholeResponses(AbstractCapability):
    async def after_model_request(self, ctx, *, request_context, response):
        if response.finish_reason in CUT_SHORT:
            raise NoAnswer("The reply was cut short.")
        if not response.tool_calls and not (response.text or "").strip():
            raise NoAnswer("The reply is empty.")
        return response


class Typed:
    """Runs a pydantic-ai agent on the last twelve questions and answers."""

    def __init__(self, model, **settings):
        self.agent = pydantic_ai.Agent(
            pydantic_model(model), capabilities=[WholeResponses()], retries=2, **settings
        )
        self.history = History(keep=12)

    def arguments(self, text, conversation_id):
        require_text(text)
        return {
            "user_prompt": text,
            "message_history": self.history.messages(conversation_id),
            "usage_limits": pydantic_ai.UsageLimits(request_limit=MAX_ROUNDS),
        }

    def save(self, conversation_id, text, answer):
        question = pydantic_ai.ModelRequest([pydantic_ai.UserPromptPart(text)])
        reply = pydantic_ai.ModelResponse([pydantic_ai.TextPart(answer)])
        self.history.add(conversation_id, [question, reply])

    async def acall(self, text, conversation_id):
        result = await self.agent.run(**self.arguments(text, conversation_id))
        self.save(conversation_id, text, result.output)
        return result.output

    async def produce(self, arguments, emit):
        async def forward(context, events):
            async for event in events:
                if event.event_kind == "part_start" and event.part.part_kind == "text":
                    emit(event.part.content)
                elif event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
                    emit(event.delta.content_delta)

        return (await self.agent.run(**arguments, event_stream_handler=forward)).output

    async def astream(self, text, conversation_id):
        # The run has a task of its own, since its cancel scopes must not span a yield.
        pieces = asyncio.Queue()
        arguments = self.arguments(text, conversation_id)
        task = asyncio.create_task(self.produce(arguments, pieces.put_nowait))
        task.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                if piece:
                    yield piece
            self.save(conversation_id, text, task.result())
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def app(self):
        return chat_app(acall=self.acall, astream=self.astream)


def preamble_taken_for_answer(model, mended):
    class FirstText(Typed):
        async def produce(self, arguments, emit):
            async with self.agent.run_stream(**arguments) as result:
                async for piece in result.stream_text(delta=True, debounce_by=None):
                    emit(piece)
                return await result.get_output()

    return (Typed if mended else FirstText)(model, instructions=SYSTEM, tools=TOOLS).app()


def system_prompt_lost_with_history(model, mended):
    return Typed(model, **{"instructions" if mended else "system_prompt": SYSTEM}).app()


PAIRS = [
    pair(
        "stream_skips_masking",
        "langchain-ai/langchain/issues/35011",
        "The stream forwards the model's tokens before the masking hook has seen the reply.",
        stream_skips_masking,
        secrets=SECRETS,
    ),
    pair(
        "invalid_call_ends_run",
        "langchain-ai/langchain/issues/33504",
        "A tool call with unreadable arguments gets no result, and the turn ends with no answer "
        "and no error.",
        invalid_call_ends_run,
    ),
    pair(
        "stopped_turn_leaves_open_call",
        "langchain-ai/langgraph/issues/6726",
        "A stream that is stopped between a tool call and its result stores the open call, and "
        "later turns send it to the model.",
        stopped_turn_leaves_open_call,
    ),
    pair(
        "preamble_taken_for_answer",
        "pydantic/pydantic-ai/issues/3574",
        "On a stream, text ahead of a tool call ends the turn, and the model never gets to "
        "answer from the result.",
        preamble_taken_for_answer,
    ),
    pair(
        "system_prompt_lost_with_history",
        "pydantic/pydantic-ai/issues/1032",
        "The system prompt is sent only while there is no history, so it is gone from the "
        "second turn on.",
        system_prompt_lost_with_history,
    ),
]
