"""Faulty and sound chat applications, model-written from public bug reports.

The reports come from LangChain, LangGraph, pydantic-ai, openai-agents and Google's ADK. Each pair
rebuilds a report's mechanism in a small application; none copies the reported code.
"""

from . import agents, chains, sdk_apps

PAIRS = [*chains.PAIRS, *sdk_apps.PAIRS, *agents.PAIRS]
