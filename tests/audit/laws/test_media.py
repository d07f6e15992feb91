"""A question keeps its image in every prompt of its turn."""

import pytest

from pytest_advisors import (
    ChatClient,
    ChatModel,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    ToolCallingAdvisor,
    Verdict,
    WeakTestWarning,
    audit,
)
from tests.audit.laws.faults import laws_other_than, look_up
from tests.support import advisor

OTHERS = laws_other_than("nothing-dropped")


def text_only(request):
    return request.with_messages([Message.user(request.user_text)])


def retrying(after, changed):
    @advisor
    async def retry(request, chain):
        try:
            response = await chain.next(request, hold=True)
        except ModelError:
            if after != "a failure":
                raise
            return await chain.next(changed(request))
        if after == "an empty reply" and not response.message.parts:
            return await chain.next(changed(request))
        return response

    return lambda model: ChatClient(model, [retry])


@pytest.mark.parametrize("after", ["a failure", "an empty reply"])
def test_a_retry_keeps_the_image(after):
    options = {"allow": OTHERS, "avoid": "tool", "depth": 0}
    assert audit(retrying(after, lambda request: request), **options)
    [finding] = audit(retrying(after, text_only), **options).findings
    assert "was sent without its image" in finding.consequence


@pytest.mark.parametrize(
    "changed",
    [
        lambda request: text_only(request).with_options(model="small"),
        lambda request: text_only(request).with_user_text(f"{request.user_text} [no image]"),
        lambda request: text_only(request).with_user_text(f"{request.user_text} [UserPhotograph]"),
        lambda request: text_only(request).with_user_text(f"{request.user_text} [file_removed]"),
    ],
)
def test_a_retry_that_may_mean_to_leave_out_the_image_gives_a_warning(changed):
    with pytest.warns(WeakTestWarning, match="was sent without its image"):
        assert audit(retrying("a failure", changed), replay=[{"user": "media", "model": "busy"}])


def test_a_tool_round_keeps_the_image():
    @advisor
    async def rebuilds(request, chain):
        question, *rest = request.prompt.messages
        asked = Message.user(f"{question.text} Cite the filename.") if rest else question
        return await chain.next(request.with_messages([asked, *rest]))

    def build(model):
        return ChatClient(model, [ToolCallingAdvisor(order=-1), rebuilds], tools=[look_up])

    [finding] = audit(build, allow=OTHERS, depth=0).findings
    assert "was sent without its image" in finding.consequence


def test_a_fallback_on_a_model_of_its_own_may_take_no_image():
    def build(model):
        class Small(ChatModel):
            def call(self, prompt):
                return model.call(prompt)

        @advisor
        async def falls_back(request, chain):
            try:
                return await chain.next(request)
            except ModelError:
                return await chain.next(text_only(request), model=Small())

        return ChatClient(model, [falls_back])

    with pytest.warns(WeakTestWarning, match="was sent without its image"):
        assert audit(build, replay=[{"user": "media", "model": "busy"}])


def test_a_second_draft_keeps_the_image():
    def build(model):
        @advisor
        async def judging(request, chain):
            draft = await chain.next(request, hold=True)
            verdict = await chain.ask(model, f"Is this polite? {draft.text}", output=Verdict)
            return draft if verdict.output.score else await chain.next(text_only(request))

        return ChatClient(model, [judging])

    [finding] = audit(build, allow=OTHERS, depth=0).findings
    assert "was sent without its image" in finding.consequence


@pytest.mark.parametrize(
    ("kept", "lost"),
    [
        (lambda each: each, None),
        (lambda each: each.model_copy(update={"media": ()}), "without its image"),
        (lambda each: each.model_copy(update={"reasoning": ""}), "reasoning did not go back"),
    ],
)
def test_a_full_window_keeps_images_and_reasoning(kept, lost):
    @advisor
    async def trims(request, chain):
        messages = request.prompt.messages
        starts = [place for place, each in enumerate(messages) if each.role == "user"]
        if starts[8:]:
            request = request.with_messages([*map(kept, messages[starts[-8] :])])
        return await chain.next(request)

    def build(model):
        memory = MessageChatMemoryAdvisor(MessageWindowChatMemory(None), order=-2)
        return ChatClient(model, [memory, ToolCallingAdvisor(order=-1), trims], tools=[look_up])

    found = audit(build, allow=OTHERS, depth=0)
    assert [lost in each.consequence for each in found.findings] == ([True] if lost else [])
