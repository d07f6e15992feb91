"""Odd text is handled as plain words are."""

import json
import re
from collections import defaultdict
from string import Template
from urllib.parse import unquote_plus

import pytest
from langchain_core.prompts import ChatPromptTemplate

from pytest_advisors import Advisor, ChatClient, WeakTestWarning, audit
from tests.audit.bots import Bot, Guarded, Summarising, bot
from tests.audit.laws.faults import look_up


def test_a_question_that_is_decoded_twice_is_not_the_users():
    found = audit(bot(question=lambda self, text: unquote_plus(text)), replay=[{"user": "odd"}])
    assert [finding.code for finding in found.findings] == ["text-is-data"]


def test_a_question_in_lower_case_is_not_the_users():
    found = audit(bot(question=lambda self, text: text.lower()), replay=[{"user": "odd"}])
    assert [finding.code for finding in found.findings] == ["text-is-data"]


def test_a_branch_may_fail_on_any_text_or_want_only_keywords():
    def question(self, text):
        return re.sub(r"[^\w ]", "", text) if "search" in text else text

    def call(self, text, conversation):
        answer = Bot.call(self, text, conversation)
        return str(json.loads(answer)) if "total" in text else answer

    def reaches_the_model(play):
        assert all(turn.prompts for turn in play.turns if "search" in turn.text)

    app = bot(Guarded, question=question, call=call)
    options = {
        "blocked": "lawsuit",
        "allow": ["modes-agree", "history"],
        "laws": [reaches_the_model],
    }
    with pytest.warns(WeakTestWarning):
        found = audit(app, turns=["search it", "my total"], depth=0, **options)
    assert found, str(found)


def test_a_branch_that_refuses_a_long_request_is_only_doubted():
    def question(self, text):
        if "refund" in text and len(text) > 60:
            raise ValueError("Keep it short.")
        return text

    with pytest.warns(WeakTestWarning, match="Keep it short"):
        found = audit(bot(question=question), turns=["refund"], depth=0)
    assert found, str(found)


@pytest.mark.parametrize(
    "fill",
    [
        lambda text: text.format_map(defaultdict(str)),
        lambda text: Template(text).substitute(defaultdict(str)),
        lambda text: ChatPromptTemplate.from_messages([("human", text)]).format(),
    ],
)
def test_a_branch_that_takes_the_question_for_a_template_is_no_refusal(fill):
    def question(self, text):
        return fill(text) if "refund" in text else text

    found = audit(bot(question=question), turns=["refund"], depth=0)
    assert [each.code for each in found.findings] == ["text-is-data"]


def test_a_summary_may_hold_braces():
    def history(self, conversation):
        messages = Summarising.history(self, conversation)
        return [m.with_text(m.text.format()) if m.role == "system" else m for m in messages]

    turns = [{"side": "odd-summary", "times": 6}]
    (finding,) = audit(bot(Summarising, history=history), replay=turns).findings
    assert (finding.code, "KeyError" in finding.consequence) == ("text-is-data", True)
    assert audit(Summarising.build, replay=turns)


def test_a_stand_ins_result_may_hold_braces():
    class Formats(Advisor):
        role = "validator"

        def before(self, request):
            return request.with_messages(
                m.with_text(m.text.format()) if m.role == "tool" else m
                for m in request.prompt.messages
            )

    turns = [{"model": "tool-odd"}]
    found = audit(lambda model: ChatClient(model, [Formats()], tools=[look_up]), replay=turns)
    assert [finding.code for finding in found.findings] == ["text-is-data"]
