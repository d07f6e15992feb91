"""Cost of a request beside other libraries: python benchmarks/speed.py [part ...]"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

import httpx2
import openai
import subjects
import vcr
from measuring import microseconds, print_table

from pytest_advisors import (
    ChatApp,
    ChatClient,
    FakeChatModel,
    FakeLlmApi,
    FakeLlmServer,
    FakeVectorStore,
    InMemoryUsageStore,
    MessageWindowChatMemory,
    assert_sound,
    explore_orders,
    reference_chain,
)
from pytest_advisors.wire.recording._api import RecordedLlmApi

LIBRARIES = {
    "pytest-advisors": subjects.ours,
    "LangChain": subjects.langchain,
    "pydantic-ai": subjects.pydantic,
    "openai-agents": subjects.openai_agents,
}
LAYERS, CALLS, STREAMS = (0, 5, 50), ("call", "acall"), ("stream", "astream")
QUESTION = {"role": "user", "content": "Hi"}
TURN = [{"role": role, "content": "Some words of a turn. " * 20} for role in ("user", "assistant")]
CONVERSATIONS = {"1 message": [QUESTION], "21 messages": [*TURN * 10, QUESTION]}


def requests():
    built = {(name, n): build(n) for name, build in LIBRARIES.items() for n in LAYERS}
    assert {ways["call"]() for ways in built.values()} == {"Hello"}
    cost = microseconds({(*key, mode): ways[mode] for key, ways in built.items() for mode in CALLS})
    print_table(
        ["µs for a request", *(f"{mode}, {n} layers" for mode in CALLS for n in LAYERS)],
        [
            [name, *(f"{cost[name, n, mode]:,.0f}" for mode in CALLS for n in LAYERS)]
            for name in LIBRARIES
        ],
    )
    for mode in CALLS:
        ratio = cost["LangChain", 5, mode] / cost["pytest-advisors", 5, mode]
        print(f"{mode}, 5 layers: {ratio:.1f}x cheaper than LangChain")


def streams():
    chunks = ["word", " "] * 500
    ours, theirs = subjects.ours(5, chunks), subjects.langchain(5, chunks)
    assert list(filter(None, ours["stream"]())) == list(filter(None, theirs["stream"]())) == chunks
    for mode in STREAMS:
        cost = microseconds({"ours": ours[mode], "theirs": theirs[mode]})
        print(
            f"{mode}, 1,000 chunks: {cost['theirs'] / cost['ours']:.1f}x cheaper than LangChain "
            f"({cost['ours']:,.0f} and {cost['theirs']:,.0f} µs)"
        )


def orders():
    kinds = [type(advisor) for advisor in subjects.distinct(subjects.PassAdvisor, 7)]

    def scenario(advisors):
        assert ChatClient(FakeChatModel("Hello"), advisors).call("Hi").text == "Hello"

    def explore():
        assert len(explore_orders(lambda: [kind() for kind in kinds], scenario).passing) == 5040

    cost = microseconds({"ours": explore, "theirs": subjects.langchain(5)["call"]})
    print(
        f"5,040 orders: as much as {cost['ours'] / cost['theirs']:.0f} LangChain requests "
        f"({cost['ours'] / 1e6:.2f} s)"
    )


def wire():
    """No client here opens a socket."""
    for name, messages in CONVERSATIONS.items():
        with FakeLlmApi(FakeChatModel(default="Hello")):
            faked = partial(sender(), messages)
            body = faked().to_dict()
            transport = httpx2.MockTransport(lambda _, body=body: httpx2.Response(200, json=body))
            bare = partial(sender(http_client=httpx2.Client(transport=transport)), messages)
            cost = microseconds({"ours": faked, "bare": bare})
        print(
            f"fake_llm_api, {name}: {cost['ours'] / cost['bare']:.2f}x a bare MockTransport "
            f"({cost['ours']:.0f} and {cost['bare']:.0f} µs)"
        )


def replay():
    rows = []
    for turns in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            cost = replay_costs([[*TURN * n, QUESTION] for n in range(turns)], Path(folder))
        for whole, what in ((True, "with opening the file"), (False, "without")):
            ours = cost["ours", whole]
            ratios = (f"{cost[side, whole] / ours:.2f}x" for side in ("URL", "body"))
            rows.append([f"{turns} in a test, {what}", f"{ours / turns:,.0f}", *ratios])
    print_table(["Replay", "our µs for a request", "vcrpy by URL", "vcrpy by body too"], rows)


def replay_costs(prompts, folder):
    """Each side records from a server on loopback, which is stopped before the replays."""

    def ours(records=False):
        api = RecordedLlmApi(FakeChatModel(), folder / "ours.yaml", records=records, command="")
        api._repeats = True
        return api

    def vcrpy(*match_on, record_mode="none"):
        options = {"match_on": ("method", "uri", *match_on), "allow_playback_repeats": True}
        return vcr.use_cassette(folder / "vcr.yaml", record_mode=record_mode, **options)

    def converse():
        for messages in prompts:
            assert send(messages).choices[0].message.content == "Hello"

    def whole_test(opened):
        with opened():
            converse()

    with FakeLlmServer(FakeChatModel(default="Hello")) as server:
        send = sender(server.url)
        with ours(records=True) as api:
            converse(), api._save()
        with vcrpy(record_mode="all"):
            converse()
    sides = {"ours": ours, "URL": vcrpy, "body": partial(vcrpy, "body")}
    inside = {(name, False): opened for name, opened in sides.items()}
    tests = {(name, True): partial(whole_test, opened) for name, opened in sides.items()}
    return microseconds(dict.fromkeys(inside, converse) | tests, inside)


def sender(url="http://127.0.0.1:9", **options):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", **options)
    return lambda messages: client.chat.completions.create(model="m", messages=messages)


def audits():
    sys.path.append(str(Path(__file__).parents[1] / "examples" / "frameworks"))
    from sdk_bot import Bot, order_status

    def chain(model):
        advisors = reference_chain(
            blocked=["password"],
            memory=MessageWindowChatMemory(),
            store=FakeVectorStore(["Refunds take five days."]),
            tools=[order_status],
            judge=model,
            usage=InMemoryUsageStore(),
        )
        return ChatClient(model, advisors, system="Be brief.")

    def plain_sdk(model):
        bot = Bot()
        return ChatApp(call=bot.chat, stream=bot.stream)

    # Before any audit, since the network guard's hook stays, and slows all code a little.
    request = microseconds({"theirs": subjects.langchain(5)["call"]})["theirs"] / 1e6
    for build in (chain, plain_sdk):
        assert_sound(build, replay=[{}])  # The imports are no part of the figure.
        started = time.process_time()
        played = assert_sound(build, call_tools=True).conversations
        seconds = time.process_time() - started
        print(
            f"audit of {build.__name__}, {played} conversations: as much as "
            f"{seconds / request:,.0f} LangChain requests ({seconds:.1f} s)"
        )


def start_up():
    """With only the plugins that installing this package brings, so that ours weighs most."""
    others = entry_points(group="pytest11").names - {
        "advisors",
        "respx",
        "syrupy",
        "hypothesispytest",
    }
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

    def seconds(folder, *disabled):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [
            sys.executable,
            "-m",
            "pytest",
            *(f"-pno:{name}" for name in (*others, *disabled)),
        ]
        subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text("def test_it(): pass")
        pairs = [(seconds(folder), seconds(folder, "advisors")) for _ in range(80)]
    extra = statistics.median(on / off for on, off in pairs) - 1
    usual = statistics.median(off for _, off in pairs)
    print(f"pytest start-up: {extra:+.1%} with the plugin unused (on {usual * 1000:.0f} ms)")


if __name__ == "__main__":
    for part in (requests, streams, orders, audits, wire, replay, start_up):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
