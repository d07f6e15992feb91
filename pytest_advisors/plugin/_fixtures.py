"""The fixtures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

import pytest_advisors
from pytest_advisors.plugin._recorder import KIT, RECORDER

if TYPE_CHECKING:
    from pytest_advisors.plugin._kit import Kit
    from pytest_advisors.plugin._snapshot import PromptSnapshot

__all__ = [
    "_advisors_guard",
    "_advisors_kit",
    "advisor_traces",
    "chat_memory",
    "each_mode",
    "fake_clock",
    "fake_judge",
    "fake_llm_api",
    "fake_llm_server",
    "fake_model",
    "fake_tools",
    "fake_vector_store",
    "prompt_snapshot",
]


@pytest.fixture
def _advisors_kit(request: pytest.FixtureRequest) -> Iterator[Kit]:
    from pytest_advisors.plugin._kit import Kit

    with Kit(request.node) as kit:
        request.node.stash[KIT] = kit
        yield kit


@pytest.fixture
def _advisors_guard(_advisors_kit: Kit) -> None:
    _ = _advisors_kit.guard


@pytest.fixture
def fake_model(_advisors_kit: Kit, _advisors_guard: None) -> pytest_advisors.FakeChatModel:
    """A FakeChatModel that is verified when the test ends. It keeps the test off the network."""
    return _advisors_kit.model("fake_model")


@pytest.fixture
def fake_judge(_advisors_kit: Kit, _advisors_guard: None) -> pytest_advisors.FakeChatModel:
    """A second FakeChatModel, with a script of its own."""
    return _advisors_kit.model("fake_judge")


@pytest.fixture
def fake_llm_api(
    _advisors_kit: Kit, fake_model: pytest_advisors.FakeChatModel
) -> pytest_advisors.FakeLlmApi:
    """Answers the providers' SDKs from `fake_model`, in process, at any base URL."""
    api = _advisors_kit.provider(pytest_advisors.FakeLlmApi, fake_model)
    api._spared = _advisors_kit.guard.own_servers
    return api


@pytest.fixture
def fake_llm_server(
    _advisors_kit: Kit, fake_model: pytest_advisors.FakeChatModel
) -> pytest_advisors.FakeLlmServer:
    """Answers the providers' APIs from `fake_model`, at a loopback `url`."""
    return _advisors_kit.provider(pytest_advisors.FakeLlmServer, fake_model)


@pytest.fixture
def fake_vector_store(_advisors_kit: Kit) -> pytest_advisors.FakeVectorStore:
    """An empty FakeVectorStore."""
    return _advisors_kit.add(pytest_advisors.FakeVectorStore())


@pytest.fixture
def fake_tools(_advisors_kit: Kit) -> pytest_advisors.FakeTools:
    """An empty FakeTools."""
    return _advisors_kit.add(pytest_advisors.FakeTools())


@pytest.fixture
def fake_clock(_advisors_kit: Kit) -> pytest_advisors.FakeClock:
    """The clock that stores and traces read, stopped at 2026-01-01 00:00 UTC."""
    _advisors_kit.clock.now = pytest_advisors.FakeClock().now
    return _advisors_kit.clock


@pytest.fixture
def chat_memory(_advisors_kit: Kit) -> pytest_advisors.MessageWindowChatMemory:
    """An empty MessageWindowChatMemory of 20 messages."""
    repository = _advisors_kit.add(pytest_advisors.InMemoryChatMemoryRepository())
    return pytest_advisors.MessageWindowChatMemory(repository=repository)


@pytest.fixture(params=["call", "stream", "acall", "astream"])
def each_mode(
    request: pytest.FixtureRequest, _advisors_kit: Kit
) -> Iterator[pytest_advisors.ModeCaller]:
    """Runs the test in each mode: `each_mode(client, "Hi")` returns the Response."""
    from pytest_advisors.checks._own_loop import OwnLoop
    from pytest_advisors.plugin._kit import BodyCheck

    def problems() -> list[str]:
        traces = request.node.stash[RECORDER].traces
        if caller._used or not (traces or _advisors_kit.was_asked()):
            return []
        fix = "Choose how to call your application by each_mode.mode."
        if traces and not any(span.hook for span in traces[-1].spans):
            fix = f"Write each_mode(client, ...) in place of client.{traces[-1].mode}(...)."
        return [
            f"The test never used each_mode, so its [{request.param}] case checks no more than the "
            f"others. {fix}"
        ]

    with OwnLoop() as loop:
        caller = pytest_advisors.ModeCaller(request.param, loop)
        _advisors_kit.add(BodyCheck(problems))
        yield _advisors_kit.add(caller)


@pytest.fixture
def advisor_traces(
    request: pytest.FixtureRequest, _advisors_kit: Kit
) -> list[pytest_advisors.Trace]:
    """The trace of every run in this test, whoever built the client, on any thread."""
    from pytest_advisors.plugin._kit import BodyCheck

    def weaknesses() -> list[str]:
        empty = (
            "advisor_traces is empty, though a fake model was called. Only a ChatClient has "
            "traces, or an agent whose layers went through traced(...)."
        )
        return [empty] if not recorder.saw_a_run and _advisors_kit.was_asked() else []

    _advisors_kit.add(BodyCheck(list, weaknesses))
    recorder = request.node.stash[RECORDER]
    recorder.keep_all = True
    traces: list[pytest_advisors.Trace] = recorder.traces
    return traces


@pytest.fixture
def prompt_snapshot(request: pytest.FixtureRequest) -> PromptSnapshot:
    """Compare it with a Prompt or a list of them. `pytest --snapshot-update` writes it.

    `prompt_snapshot(mask=["uuid", "datetime", "date", re.compile(...)])` hides what changes from
    run to run.
    """
    from syrupy.assertion import SnapshotAssertion

    from pytest_advisors.plugin._kit import BodyCheck
    from pytest_advisors.plugin._snapshot import PromptSnapshot

    snapshot = request.getfixturevalue("snapshot") if hasattr(request.config, "_syrupy") else None
    if not isinstance(snapshot, SnapshotAssertion):
        pytest.fail(
            "prompt_snapshot needs syrupy's plugin and its `snapshot` fixture. Take out "
            "`-p no:syrupy`, and disable any other `snapshot`, as with `-p no:snapshot`.",
            pytrace=False,
        )
    ours = PromptSnapshot.beside(snapshot)
    # Fetched here, since a fixture that names the kit is taken to be fit for @given.
    request.getfixturevalue("_advisors_kit").add(BodyCheck(ours._mismatches, ours._weaknesses))
    return ours
