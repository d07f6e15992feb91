"""Faulty applications and their sound twins, model-written from public bug reports.

The reports are from llama_index, litellm, open-webui, haystack, agno and autogen. Each pair
restates a report's fault in a small application of its own; none has that project's code.
"""

from . import agents, chains, sdks

PAIRS = [*chains.PAIRS, *sdks.PAIRS, *agents.PAIRS]
