"""The question and the instructions reach the model."""

import re
import warnings

import pytest

from pytest_advisors import Advisor, ChatApp, ChatClient, Message, WeakTestWarning, audit
from tests.audit.bots import Bot, bot
from tests.audit.laws.faults import CALM, THREE, caching_by, prompting


@pytest.mark.parametrize("said", ["See above.", ""])
def test_a_later_repeat_may_be_pointed_to_its_first_answer(said):
    def stream(self, text, conversation):
        is_old = any(turn[0].text == text for turn in self.turns[conversation][:-1])
        yield from [said] if is_old else Bot.stream(self, text, conversation)

    found = audit(bot(stream=stream), replay=[THREE, {"user": "again", "back": 2}])
    assert bool(found) == bool(said), str(found)


def test_instructions_may_go_in_the_options():
    class AsOption(Advisor):
        def before(self, request):
            moved = request.with_options(instructions=request.prompt.system_text)
            return moved.with_messages(request.prompt.messages[1:])

    assert audit(lambda model: ChatClient(model, [AsOption()], system="Be kind."), replay=[CALM])


def test_instructions_may_list_more_and_more_numbers():
    app = prompting(lambda h, t: [Message.system("You help. Seen at" + " 09:15" * len(h)), *h, *t])
    assert audit(app, replay=[THREE])


@pytest.mark.parametrize(
    ("key", "lost"),
    [
        (lambda text: re.sub(r"\d", "", text), "'2937' in place of '1041'"),
        (lambda text: re.sub(r"[^a-z0-9]", "", text.lower()), "'上海' in place of '北京'"),
        (lambda text: text[:256], "'sigma' in place of 'delta'"),
    ],
)
def test_a_cache_key_must_hold_the_whole_question(key, lost):
    def cached_in_each_conversation(model):
        answers, ask = {}, ChatClient(model).call

        def call(text, conversation):
            if (known := (conversation, key(text))) not in answers:
                answers[known] = ask(text).text
            return answers[known]

        return ChatApp(call=call)

    for build in (caching_by(key), cached_in_each_conversation):
        (finding,) = audit(build, depth=0, allow="recovers").findings
        assert (finding.code, lost in finding.consequence) == ("question-arrives", True)
        assert "Turn 2" in finding.conversation
        assert "Turn 3" not in finding.conversation


@pytest.mark.parametrize(
    "build",
    [
        caching_by(lambda text: " ".join(text.casefold().split())),
        caching_by(str, question=lambda self, text: re.sub(r"\d{4}", "[number]", text)),
        caching_by(str, question=lambda self, text: text[:200]),
        caching_by(lambda text: text.split()[0]),
    ],
    ids=["tidied", "masked", "shortened", "by likeness"],
)
def test_a_cache_may_leave_out_what_the_model_does_not_see_or_go_by_likeness(build):
    turns = [{"user": "alike", "pick": n, "conversation": name} for n, name in enumerate("abcde")]
    assert audit(build, replay=turns).held["question-arrives"]


@pytest.mark.parametrize("event", ["alike", "again", "odd", "long"])
def test_questions_that_are_alike_can_be_avoided(event):
    assert audit(caching_by(lambda text: text[:256]), depth=0, allow="recovers", avoid=event)


@pytest.mark.parametrize(("filler", "is_doubted"), [(None, True), ("What is this?", False)])
def test_a_question_may_be_an_image_alone(filler, is_doubted):
    class Tidies(Advisor):
        def before(self, request):
            messages = request.prompt.messages
            if filler:
                return request.with_messages(m.with_text(m.text or filler) for m in messages)
            return request.with_messages(m for m in messages if m.text)

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert audit(lambda model: ChatClient(model, [Tidies()], system="Be kind."), depth=0)
    told = [str(each.message) for each in caught if each.category is WeakTestWarning]
    assert ["an image with no words" in each for each in told] == [True] * is_doubted


def test_a_crash_on_an_image_alone_is_doubted():
    class Routes(Advisor):
        def before(self, request):
            return request.with_context(command=request.user_text.split()[0])

    with pytest.warns(WeakTestWarning, match="no words crashed with IndexError"):
        assert audit(lambda model: ChatClient(model, [Routes()]), depth=0)
