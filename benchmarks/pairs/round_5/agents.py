"""Pairs on LangChain and pydantic-ai agents, with history kept by the application."""

from contextlib import closing

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage
from pydantic_ai import Agent
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.usage import UsageLimits

from pytest_advisors import ChatApp, ModelError
from pytest_advisors.integrations import langchain, pydantic_ai

from .common import (
    MAX_ROUNDS,
    SECRET,
    SUMMARISE,
    SYSTEM,
    History,
    TurnFailed,
    flat,
    mask,
    pair,
    stock,
    storable,
)

CONFIG = {"recursion_limit": 2 * MAX_ROUNDS}
LIMITS = UsageLimits(request_limit=MAX_ROUNDS)
OUTAGES = (ModelError, ConnectionError, TimeoutError)


@wrap_model_call
def readable_calls(request, handler):
    """Fails the turn on a call that the graph would leave without a result."""
    response = handler(request)
    if any(getattr(message, "invalid_tool_calls", None) for message in response.result):
        raise TurnFailed("The model's tool call could not be read.")
    return response


def final_text(messages):
    last = messages[-1]
    if not isinstance(last, AIMessage) or last.tool_calls:
        raise TurnFailed("The model gave no answer.")
    return str(last.text)


def trimmed_tools(model, faulty):
    llm, history = langchain.chat_model(model), History()
    agent = create_agent(llm, [stock], system_prompt=SYSTEM, middleware=[readable_calls])

    def call(text, key):
        past = history.messages(key)[-6:] if faulty else history.messages(key, last=3)
        messages = agent.invoke({"messages": [*past, HumanMessage(text)]}, CONFIG)["messages"]
        answer = final_text(messages)
        history.add(key, [*messages[len(past) : -1], AIMessage(storable(answer))])
        return answer

    return ChatApp(call=call)


def side_call_stream(model, faulty):
    llm, history = langchain.chat_model(model), History()

    @wrap_model_call
    def topic(request, handler):
        question = next(m.text for m in reversed(request.messages) if m.type == "human")
        config = {} if faulty else {"tags": ["nostream"]}
        try:
            label = llm.invoke(f"Name the topic of this message in a word:\n{question}", config)
        except OUTAGES:
            return handler(request)
        return handler(request.override(system_prompt=f"{SYSTEM}\nTopic: {label.text}"))

    agent = create_agent(llm, system_prompt=SYSTEM, middleware=[topic, readable_calls])

    def given(text, key):
        return {"messages": [*history.messages(key, last=10), HumanMessage(text)]}

    def finish(text, key, state):
        answer = final_text(state["messages"])
        history.add(key, [HumanMessage(text), AIMessage(storable(answer))])
        return answer

    def call(text, key):
        return finish(text, key, agent.invoke(given(text, key), CONFIG))

    def stream(text, key):
        events = agent.stream(given(text, key), CONFIG, stream_mode=["messages", "values"])
        with closing(events):
            for kind, value in events:
                if kind == "values":
                    state = value
                elif isinstance(value[0], AIMessage) and value[0].text:
                    yield str(value[0].text)
        finish(text, key, state)

    return ChatApp(call=call, stream=stream)


def summary_masking(model, faulty):
    llm, history = langchain.chat_model(model), History()
    agent = create_agent(llm, system_prompt=SYSTEM, middleware=[readable_calls])

    def call(text, key):
        covered, summary = history.summary(key)
        turns = history.turns(key)
        if len(turns) - covered > 2:
            lines = [f"{m.type}: {m.text}" for m in flat(turns[covered:-1])]
            prompt = "\n".join([SUMMARISE, summary, *lines])
            try:
                reply = llm.invoke(prompt if faulty else mask(prompt))
            except OUTAGES:
                reply = AIMessage("")
            whole = reply.response_metadata.get("finish_reason") in (None, "stop")
            if whole and reply.text.strip() and not reply.tool_calls:
                covered, summary = len(turns) - 1, str(reply.text)
                history.summarise(key, covered, summary)
        note = [HumanMessage(f"So far: {summary}"), AIMessage("Noted.")] if summary else []
        messages = [*note, *flat(turns[covered:]), HumanMessage(text)]
        masked = [type(m)(mask(str(m.text))) for m in messages]
        answer = mask(final_text(agent.invoke({"messages": masked}, CONFIG)["messages"]))
        history.add(key, [HumanMessage(text), AIMessage(storable(answer))])
        return answer

    return ChatApp(call=call)


def exchange(text, answer):
    return [ModelRequest([UserPromptPart(text)]), ModelResponse([TextPart(storable(answer))])]


def whole_runs(agent, history):
    async def acall(text, key):
        past = history.messages(key)
        result = await agent.run(text, message_history=past, usage_limits=LIMITS)
        history.add(key, exchange(text, result.output))
        return result.output

    return acall


def preamble(model, faulty):
    agent = Agent(pydantic_ai.chat_model(model), instructions=SYSTEM, tools=[stock])
    history = History()
    acall = whole_runs(agent, history)

    async def astream(text, key):
        if not faulty:
            yield await acall(text, key)
            return
        past = history.messages(key)
        async with agent.run_stream(text, message_history=past, usage_limits=LIMITS) as result:
            answer = await result.get_output()
        yield answer
        history.add(key, exchange(text, answer))

    return ChatApp(acall=acall, astream=astream)


def streamed_reply(model, faulty):
    agent, history = Agent(pydantic_ai.chat_model(model), instructions=SYSTEM), History()

    async def astream(text, key):
        past, said = history.messages(key), []
        async with agent.iter(text, message_history=past, usage_limits=LIMITS) as run:
            async for node in run:
                if Agent.is_model_request_node(node):
                    # Only the end of a round tells whether its text is the answer.
                    async with node.stream(run.ctx) as response:
                        said = [p async for p in response.stream_text(delta=True, debounce_by=None)]
        for piece in said:
            yield piece
        turn = exchange(text, "".join(said))
        history.add(key, turn[:1] if faulty else turn)

    return ChatApp(acall=whole_runs(agent, history), astream=astream)


PAIRS = [
    pair(
        "trim_orphans_a_result",
        "langchain-ai/langchain/issues/33245",
        "Trimming by message count can keep a tool result without its call.",
        trimmed_tools,
    ),
    pair(
        "side_call_is_streamed",
        "langchain-ai/langchain/issues/34382",
        "The reply to a middleware's own model call is streamed to the caller.",
        side_call_stream,
    ),
    pair(
        "summary_skips_masking",
        "langchain-ai/langchain/issues/40725",
        "The summary call is sent the history without masking.",
        summary_masking,
        secrets=[SECRET],
    ),
    pair(
        "preamble_ends_the_stream",
        "pydantic/pydantic-ai/issues/3574",
        "In a stream, text that comes with a tool call is taken for the final answer.",
        preamble,
    ),
    pair(
        "streamed_reply_is_forgotten",
        "pydantic/pydantic-ai/issues/177",
        "A streamed turn stores the question but not the reply.",
        streamed_reply,
    ),
]
