"""openai-agents with a session."""

import os

from agents import (
    Agent,
    OpenAIProvider,
    RunConfig,
    Runner,
    SessionSettings,
    SQLiteSession,
    function_tool,
)
from openai import AsyncOpenAI
from shop import INSTRUCTIONS, order_status

from pytest_advisors import ChatApp

AGENT = Agent(name="Shop", instructions=INSTRUCTIONS, tools=[function_tool(order_status)])


def chat_app(**settings):
    client = AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"], api_key="none")
    provider = OpenAIProvider(openai_client=client)
    config = RunConfig(model_provider=provider, tracing_disabled=True, **settings)
    sessions = {}

    def arguments(conversation_id):
        if conversation_id not in sessions:
            sessions[conversation_id] = SQLiteSession(conversation_id)
        return {"session": sessions[conversation_id], "run_config": config}

    async def acall(text, conversation_id):
        return (await Runner.run(AGENT, text, **arguments(conversation_id))).final_output

    async def astream(text, conversation_id):
        result = Runner.run_streamed(AGENT, text, **arguments(conversation_id))
        try:
            async for event in result.stream_events():
                is_raw = event.type == "raw_response_event"
                if is_raw and event.data.type == "response.output_text.delta":
                    yield event.data.delta
        finally:
            result.cancel()

    return ChatApp(acall=acall, astream=astream)


def session(model):
    return chat_app()


def limited_session(model):
    return chat_app(session_settings=SessionSettings(limit=6))


SUBJECTS = (session, limited_session)
