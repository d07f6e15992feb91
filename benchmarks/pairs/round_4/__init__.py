"""Twenty faulty chat applications, each with a sound twin that differs only in the mend.

The pairs are model-written from public bug reports. Each restates its report's fault in a small
application of its own, and shares no code with the project that the report is about.
"""

from . import chains, on_anthropic, on_frameworks, on_openai

PAIRS = [*chains.PAIRS, *on_openai.PAIRS, *on_anthropic.PAIRS, *on_frameworks.PAIRS]
