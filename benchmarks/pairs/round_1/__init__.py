"""Faulty chat applications and their sound twins, model-written from public bug reports.

The reports are from Spring AI, LangChain4j, Semantic Kernel, the Vercel AI SDK and LibreChat. Each
pair recreates the reported behaviour in a small application of its own, and copies no code.
"""

from . import agents, anthropic_apps, chains, openai_apps

PAIRS = [*chains.PAIRS, *openai_apps.PAIRS, *anthropic_apps.PAIRS, *agents.PAIRS]
