"""What the modes may do differently, and what they may not."""

import re

import pytest

from pytest_advisors import (
    ChatApp,
    ChatClient,
    LlmJudgeAdvisor,
    Message,
    ModelError,
    Prompt,
    StreamAdvisor,
    ToolContext,
    WeakTestWarning,
    audit,
)
from tests.audit.bots import LOOK_UP, Bot, Judged, bot
from tests.audit.laws.faults import STREAMED, TOOL, refusing
from tests.support import CallOnly


def test_each_mode_may_tell_of_a_quota_in_its_own_way():
    def stream(self, text, conversation):
        is_over = len(self.turns[conversation]) >= 3
        yield from ["Limit reached."] if is_over else Bot.stream(self, text, conversation)

    def call(self, text, conversation):
        if len(self.turns[conversation]) >= 3:
            raise PermissionError("Limit reached.")
        return Bot.call(self, text, conversation)

    found = audit(bot(call=call, stream=stream), replay=[{"mode": "stream", "times": 4}])
    assert found, str(found)


@pytest.mark.filterwarnings("ignore::pytest_advisors.AdvisorSkippedWarning")
def test_an_advisor_may_be_meant_for_one_mode():
    assert audit(lambda model: ChatClient(model, [CallOnly()]), replay=[STREAMED])


def with_a_tool_for_streams(**changes):
    def build(model):
        def prompt(self, history, turn):
            tools = [LOOK_UP.model_copy(update=changes)]
            return Bot.prompt(self, history, turn).model_copy(update={"tools": tools})

        usual, stale = Bot(model), type("Stale", (Bot,), {"prompt": prompt})(model)
        stale.turns = usual.turns
        return ChatApp(call=usual.call, stream=stale.stream)

    return build


def test_each_mode_must_define_a_tool_alike():
    renamed = with_a_tool_for_streams(parameters={"properties": {"id": {"type": "string"}}})
    assert "only the second had ['look_up(id)']" in audit(renamed, depth=0).findings[0].consequence
    with pytest.warns(WeakTestWarning, match="define look_up differently.*'' against 'Old.'"):
        assert audit(with_a_tool_for_streams(description="Old."), depth=0)


def test_a_tools_result_may_go_by_the_conversation():
    def orders(status: str, context: ToolContext) -> str:
        return "Customer " + re.sub(r"\d", "", context["conversation_id"])

    turns = [TOOL | {"mode": "stream"}]
    found = audit(lambda model: ChatClient(model, tools=[orders]), call_tools=True, replay=turns)
    assert found, str(found)


def test_a_tool_that_varies_does_not_excuse_the_others():
    def ticket(topic: str, context: ToolContext) -> str:
        return re.sub(r"\d", "", context["conversation_id"])

    def build(model):
        def order(number: str, context: ToolContext) -> str:
            return "Shipped" if context.get("is_cut") else "Shipped by sea"

        client = ChatClient(model, tools=[order, ticket])
        return ChatApp(
            call=lambda text, id: client.call(text, conversation_id=id).text,
            stream=lambda text, id: [
                client.call(text, conversation_id=id, context={"is_cut": True}).text
            ],
        )

    (finding,) = audit(build, call_tools=True, replay=[TOOL | {"mode": "stream"}]).findings
    assert "only the first had ['by', 'sea']" in finding.consequence


class StreamOnly(StreamAdvisor):
    def advise_stream(self, request, chain):
        yield from chain.next_stream(request)


def test_an_advisor_that_a_judges_client_skips_is_found():
    def build(model):
        return ChatClient(model, [LlmJudgeAdvisor(ChatClient(model, [StreamOnly()]))])

    [finding] = audit(build, replay=[STREAMED]).findings
    assert finding.code == "modes-agree"
    assert "a side call skipped StreamOnly" in finding.consequence


@pytest.mark.parametrize("shortest", [0, 500])
def test_a_service_that_streams_its_answers_may_call_for_a_title(shortest):
    def build(model):
        client = ChatClient(model, [StreamOnly()])

        def stream(text, conversation_id):
            yield from (chunk.text for chunk in client.stream(text))
            if len(text) > shortest:
                client.call("Write a title for a new conversation.")

        return ChatApp(stream=stream)

    found = audit(build, replay=[STREAMED | {"user": "long"}])
    assert "modes-agree" not in [each.code for each in found.findings], str(found)


def test_a_fallback_to_a_mode_that_skips_a_guard_is_found():
    def build(model):
        client = ChatClient(model, [StreamOnly()])

        def stream(text, conversation_id):
            try:
                yield from (chunk.text for chunk in client.stream(text))
            except ModelError:
                yield client.call(text).text

        return ChatApp(stream=stream)

    assert "call skipped StreamOnly" in str(audit(build, replay=[STREAMED | {"model": "busy"}]))


def test_a_stream_may_not_deliver_what_a_call_refuses():
    turns = [STREAMED | {"side": "rejects"}]
    assert audit(refusing(lambda draft: "Sorry."), replay=turns)
    [finding] = audit(refusing(lambda draft: f"No. {draft}"), replay=turns).findings
    assert "call kept the answer from the caller, but stream delivered it" in finding.consequence


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_stream_may_be_judged_afterwards_if_the_audit_is_told():
    afterwards = refusing(lambda draft: f"{draft} I take that back.")
    assert audit(afterwards, avoid=["rejects", "rejects-all"], depth=0)
    assert not audit(afterwards, avoid=["rejects"], depth=0)


def test_a_stream_may_not_deliver_a_draft_that_a_call_replaces():
    def build(model):
        class Ignores(Judged):
            def passes(self, draft):
                return super().passes(draft) or True

        return ChatApp(call=Judged(model).call, stream=Ignores(model).stream)

    [finding] = audit(build, replay=[STREAMED | {"side": "rejects"}]).findings
    assert "but stream delivered it" in finding.consequence


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_title_that_fails_after_the_answer_is_no_verdict():
    def store(self, conversation, turn):
        self.model.call(Prompt(messages=[Message.user(f"Write a title for: {turn[0].text}")]))

    assert audit(bot(store=store), replay=[STREAMED | {"side": "fails"}])


def test_a_judge_that_fails_open_in_one_mode_gives_a_warning():
    with pytest.warns(WeakTestWarning, match="a side call came back empty. Then call kept"):
        assert audit(refusing(lambda draft: draft), replay=[STREAMED | {"side": "empty"}])


@pytest.mark.parametrize("mishap", ["busy", "limited", "overflow", "tool-then-busy"])
def test_a_retry_that_only_one_mode_has_gives_a_warning(mishap):
    class Retries(Bot):
        def ask(self, prompt):
            try:
                return (yield from super().ask(prompt))
            except ModelError:
                return (yield from super().ask(prompt))

    def build(model):
        return ChatApp(call=Retries(model).call, stream=Bot(model).stream)

    with pytest.warns(WeakTestWarning, match="call tried again, and stream did not"):
        assert audit(build, call_tools=True, replay=[STREAMED | {"model": mishap}])


def test_a_broken_stream_is_a_mishap_even_if_no_side_call_is_there_to_fail():
    found = audit(ChatClient, replay=[STREAMED | {"model": "breaks", "side": "fails"}])
    assert found, str(found)
