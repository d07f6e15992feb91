"""Random chains of all kinds of advisor, with failures and early closes at any point."""

import asyncio
import threading
from functools import partial

from hypothesis import given
from hypothesis import strategies as st

import pytest_advisors as pa
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.fakes._replies import as_step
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


class AtOnce(pa.Advisor):
    """Runs two held attempts, one of them tapped, and at the same time where there is a loop."""

    async def advise(self, request, chain):
        attempts = [
            partial(chain.next, request, hold=True, on_chunk=chain.emit),
            partial(chain.next, request, hold=True),
        ]
        if chain.mode.startswith("a"):
            results = await asyncio.gather(*(each() for each in attempts), return_exceptions=True)
        else:
            results = [await each() for each in attempts]
        return results[0]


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
IMAGE, BLOCK = pa.Media(mime_type="image/png", data=b"x"), pa.Opaque("acme", {"signature": "s"})
parts = st.lists(st.sampled_from(["a secret ", "text", pa.Reasoning("hm, so"), IMAGE, BLOCK]))
messages = parts.map(lambda each: pa.Message(role="assistant", parts=each, metadata={"k": 1}))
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
        messages.map(as_step),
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


class Slow(pa.ChatModel):
    """Gives other attempts a turn between its chunks."""

    def __init__(self, message):
        self.fake = pa.FakeChatModel(default=message)

    def call(self, prompt):
        return self.fake.call(prompt)

    def stream(self, prompt):
        return self.fake.stream(prompt)

    async def astream(self, prompt):
        for chunk in self.fake.stream(prompt):
            await asyncio.sleep(0)
            yield chunk


STATELESS = ["pass", "redact", "shout", "blocking", "blocking shout", "twice", "at once"]


@given(st.lists(st.sampled_from(STATELESS), max_size=4), messages)
def test_attempts_that_run_at_once_give_what_they_give_one_by_one(kinds, message):
    results = []
    with OwnLoop() as loop:
        for mode in ("call", "stream", "acall", "astream"):
            advisors = [AtOnce(), *((KINDS | {"at once": AtOnce})[kind]() for kind in kinds)]
            caller = pa.ModeCaller(mode, loop)
            response = caller(pa.ChatClient(Slow(message), advisors), "hi")
            assert caller.delivered == response.text
            if mode.endswith("stream"):
                assert "".join(each.reasoning for each in caller.chunks) == message.reasoning
                assert caller.chunks[-1].media == message.media
            results.append(response.message)
    assert results[1:] == results[:-1]
