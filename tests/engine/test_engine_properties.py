"""Random chains of all kinds of advisor, with failures and early closes at any point."""

import asyncio
import threading

from hypothesis import given
from hypothesis import strategies as st

import pytest_advisors as pa
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.strategies import awkward_text, chunkings
from pytest_advisors.tracing._listeners import observing
from tests import support


class Fails(pa.Advisor):
    async def advise(self, request, chain):
        await chain.next(request)
        raise pa.ModelError("after the reply")


class Twice(pa.Advisor):
    async def advise(self, request, chain):
        await chain.next(request, hold=True)
        return await chain.next(request)


def lookup() -> str:
    return "found"


KINDS = {
    "pass": support.Pass,
    "writes": lambda: support.Writes(k=1),
    "redact": support.Redact,
    "shout": support.Shout,
    "retry": support.RetryOnce,
    "blocking": support.Blocking,
    "blocking shout": support.BlockingShout,
    "fails": Fails,
    "twice": Twice,
    "logger": pa.SimpleLoggerAdvisor,
    "usage": lambda: pa.TokenUsageAdvisor(pa.InMemoryUsageStore()),
    "guard": lambda: pa.SafeGuardAdvisor(["blocked"]),
    "memory": lambda: pa.MessageChatMemoryAdvisor(pa.MessageWindowChatMemory(4)),
    "prompt memory": lambda: pa.PromptChatMemoryAdvisor(pa.MessageWindowChatMemory()),
    "recall": lambda: pa.VectorStoreChatMemoryAdvisor(pa.FakeVectorStore()),
    "retrieval": lambda: pa.QuestionAnswerAdvisor(pa.FakeVectorStore(["a document"])),
    "tools": lambda: pa.ToolCallingAdvisor(
        [lookup, pa.tool(lookup, name="direct", return_direct=True)]
    ),
    "judge": lambda: pa.LlmJudgeAdvisor(pa.FakeChatModel({"score": 0}, default={"score": 1})),
    "never": lambda: pa.When(lambda request: False, support.Redact()),
    "always": lambda: pa.When(lambda request: True, support.Redact()),
}
chains = st.lists(st.sampled_from(list(KINDS)), max_size=6)
cut_text = (st.just("a secret") | awkward_text(2)).flatmap(chunkings)
replies = st.lists(
    st.one_of(
        st.builds(pa.reply, chunks=cut_text),
        st.builds(pa.reply, chunks=cut_text, fail_after=st.integers(0, 2)),
        st.builds(
            pa.reply,
            chunks=cut_text | st.just([]),
            tool_calls=st.sampled_from([pa.tool_call("lookup"), pa.tool_call("direct")]),
        ),
        st.just(pa.failure(500)),
    ),
    max_size=5,
)


def build(kinds, script):
    model = pa.FakeChatModel(*script, default="the default")
    return pa.ChatClient(model, [KINDS[kind]() for kind in kinds], context={"conversation_id": "c"})


@given(chains, replies, st.lists(st.sampled_from(["hi", "blocked"]), min_size=1, max_size=2))
def test_the_four_modes_agree(kinds, script, turns):
    results = []
    with OwnLoop() as loop:
        for mode in ("call", "stream", "acall", "astream"):
            client, caller, seen = build(kinds, script), pa.ModeCaller(mode, loop), []
            for turn in turns:
                try:
                    response = caller(client, turn)
                except pa.ModelError as error:
                    seen.append(str(error))
                else:
                    assert caller.delivered.endswith(response.text)
                    if not any(each.message.tool_calls for each in script):
                        assert caller.delivered == response.text
                    seen.append((response, response.trace.events))
            results.append((seen, client.model.prompts))
    assert results[1:] == results[:-1]


@given(chains, replies, st.integers(1, 4), st.booleans())
def test_an_early_close_leaves_nothing_running(kinds, script, chunks_read, is_async):
    client, traces = build(kinds, script), []

    async def read():
        try:
            if is_async:
                async with client.astream("hi") as stream:
                    for _ in range(chunks_read):
                        await anext(stream, None)
                    calls = len(client.model.prompts)
            else:
                with client.stream("hi") as stream:
                    for _ in range(chunks_read):
                        next(stream, None)
                    calls = len(client.model.prompts)
            assert len(client.model.prompts) == calls
        except pa.ModelError:
            pass
        assert asyncio.all_tasks() == {asyncio.current_task()}

    with observing(traces.append):
        asyncio.run(read())
    assert all(span.ended is not None for span in traces[0].spans)
    assert not any(t.name.startswith("pytest-advisors") for t in threading.enumerate())
