"""How time and memory grow when a job grows tenfold: python benchmarks/growth.py"""

import asyncio
import gc
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import httpx
from measuring import print_table

from pytest_advisors import (
    Advisor,
    ChatClient,
    ChatModel,
    FakeChatModel,
    FakeLlmServer,
    FakeVectorStore,
    InMemoryUsageStore,
    Message,
    MessageWindowChatMemory,
    Reasoning,
    Response,
    assert_sound,
    reference_chain,
    reply,
)
from pytest_advisors.wire.recording._api import RecordedLlmApi


class Notes(Advisor):
    def before(self, request):
        return request.with_context(seen=self.name)


def advisors(size):
    client = ChatClient(FakeChatModel(default="Hello"), [Notes() for _ in range(size)])
    for _ in range(100):
        str(client.call("Hi").trace)


def chunks(size):
    client = ChatClient(FakeChatModel(reply(chunks=["word "] * size)), reference_chain(blocked="x"))
    assert sum(1 for _ in client.stream("Hi")) == size + 1


def turns(size):
    chain = reference_chain(memory=MessageWindowChatMemory())
    client = ChatClient(FakeChatModel(default="Hello"), chain)
    for number in range(size):
        client.call(f"Question {number}", conversation_id="c")


def scripted_replies(size):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "script.yaml")).write_text("- Hello\n" * size)
        client = ChatClient(FakeChatModel().load(path))
    for _ in range(size):
        client.call("Hi")
    client.model.verify()


def documents(size):
    store = FakeVectorStore(f"Document {n} is about topic {n % 97}." for n in range(size))
    for number in range(10):
        store.search(f"topic {number}")


def prompt_bytes(size):
    store = FakeVectorStore(["A document."])
    chain = reference_chain(blocked="secret", memory=MessageWindowChatMemory(), store=store)
    client = ChatClient(FakeChatModel("Hello"), chain)
    str(client.call("some words" * (size // 10), conversation_id="c").trace)


def parts(size):
    message = Message(role="assistant", parts=["word ", Reasoning("so")] * (size // 2))
    assert sum(1 for _ in ChatClient(FakeChatModel(message)).stream("Hi")) > size


def attempts_at_once(size):
    class Many(Advisor):
        async def advise(self, request, chain):
            return (await asyncio.gather(*(chain.next(request, hold=True) for _ in range(size))))[0]

    asyncio.run(ChatClient(FakeChatModel(default="Hello"), [Many()]).acall("Hi"))


def generated_conversations(size):
    def build(model):
        return ChatClient(model, reference_chain(memory=MessageWindowChatMemory(6)))

    assert_sound(build, depth=size // 20)


def recorded_calls(size):
    """Recorded from a fake server, and then replayed."""
    with (
        tempfile.TemporaryDirectory() as folder,
        FakeLlmServer(FakeChatModel(default="Hello")) as provider,
        httpx.Client(base_url=provider.url) as client,
    ):
        for records in (True, False):
            path = Path(folder, "recording.yaml")
            with RecordedLlmApi(FakeChatModel(), path, records=records, command="") as api:
                for number in range(size):
                    asked = [{"role": "user", "content": f"Question {number}"}]
                    body = {"model": "m", "messages": asked}
                    client.post("/v1/chat/completions", json=body).raise_for_status()
                api._save()
    assert len(provider.requests) == size


JOBS = {
    advisors: 50,
    chunks: 100_000,
    turns: 10_000,
    scripted_replies: 10_000,
    documents: 50_000,
    prompt_bytes: 10_000_000,
    parts: 20_000,
    attempts_at_once: 10_000,
    generated_conversations: 200,
    recorded_calls: 1_000,
}


def seconds(job, size):
    """Without Python's collector of cycles, whose passes depend on all else that is alive."""
    gc.collect()
    gc.disable()
    started = time.process_time()
    job(size)
    spent = time.process_time() - started
    gc.enable()
    return spent


def peak_bytes(job, size):
    tracemalloc.start()
    job(size)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def row(job, size):
    def a_tenth():
        """Ten times over: the best of a few short runs would be a lucky one."""
        return statistics.mean(seconds(job, size // 10) for _ in range(10))

    rounds = [(a_tenth(), seconds(job, size)) for _ in range(3)]
    small, large = map(min, zip(*rounds, strict=True))
    memory = peak_bytes(job, size) / peak_bytes(job, size // 10)
    name = f"{size:,} {job.__name__.replace('_', ' ')}"
    return name, f"{large:.2f} s", f"{large / small:.1f}x", f"{memory:.1f}x"


def long_service():
    class Constant(ChatModel):
        def call(self, prompt):
            return Response(message=Message.assistant("Hello"), usage={"prompt_tokens": 1})

    chain = reference_chain(
        blocked="x", memory=MessageWindowChatMemory(), usage=InMemoryUsageStore()
    )
    client = ChatClient(Constant(), chain)

    def blocks_after(requests):
        for number in range(requests):
            client.call("Hi", conversation_id=number % 10)
        gc.collect()
        return sys.getallocatedblocks()

    warm = blocks_after(1_000)
    print(f"100,000 requests outside pytest: {blocks_after(100_000) - warm:+} allocated blocks")


SUITE = """
import gc, pytest
from pytest_advisors import ChatClient, Trace

@pytest.mark.parametrize("number", range(10_000))
def test_one(fake_model, number):
    ChatClient(fake_model.script("Hello")).call("Hi")

def test_last():
    gc.collect()
    print("\\n10,000 tests:", sum(type(each) is Trace for each in gc.get_objects()), "traces kept")
"""


def long_suite():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(SUITE)
        command = [sys.executable, "-m", "pytest", "-qs", "-pno:randomly", "-pno:asyncio"]
        printed = subprocess.check_output(command, cwd=folder, text=True)
    print(*(line for line in printed.splitlines() if "traces kept" in line))


if __name__ == "__main__":
    heading = ["Job", "CPU time", "Time against a tenth", "Peak memory against a tenth"]
    print_table(heading, [row(job, size) for job, size in JOBS.items()])
    long_service()
    long_suite()
