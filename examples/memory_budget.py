"""Prompt tokens for each turn of a long conversation, under three kinds of memory.

python examples/memory_budget.py docs/memory-budget.png    (the plot needs matplotlib)
"""

import sys

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    SummarizingChatMemory,
)

TURNS = 40
# A fake model counts one token for every four bytes: 100 and 400 tokens, and 200 for a summary.
QUESTION, ANSWER, SUMMARY = "why " * 100, "so, " * 400, "sum " * 200


def prompt_tokens():
    memories = {
        "full history": MessageWindowChatMemory(max_messages=None),
        "window of 20": MessageWindowChatMemory(max_messages=20),
        "window and summary": SummarizingChatMemory(FakeChatModel(default=SUMMARY), 20),
    }
    return {name: _conversation(memory) for name, memory in memories.items()}


def _conversation(memory):
    client = ChatClient(FakeChatModel(default=ANSWER), [MessageChatMemoryAdvisor(memory)])
    traces = [client.call(QUESTION, conversation_id="c1").trace for _ in range(TURNS)]
    # The first model call is the answer's. A summary, when one is due, is a second.
    calls = [next(span for span in trace.spans if span.kind == "model") for trace in traces]
    return [call.output.usage.prompt_tokens for call in calls]


def plot(series, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, tokens in series.items():
        axes.plot(range(1, TURNS + 1), tokens, label=name)
    axes.set(xlabel="turn", ylabel="prompt tokens", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    measured = prompt_tokens()
    for name, tokens in measured.items():
        print(f"{name}: at most {max(tokens):,} prompt tokens")
    if sys.argv[1:]:
        plot(measured, sys.argv[1])
