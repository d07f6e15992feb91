"""The caller gets the model's answer, and nothing else."""

from functools import partial

import boto3
import openai
import pytest

from pytest_advisors import ChatApp, WeakTestWarning, audit
from tests.audit.bots import Bot, bot
from tests.audit.laws.faults import CALM


def test_a_shortened_answer_with_a_sign_is_no_fault():
    app = bot(call=lambda self, *given: Bot.call(self, *given)[:500] + "…")
    assert audit(app, replay=[{"model": "long"}])


def test_doubled_spaces_are_not_taken_for_a_mask():
    app = bot(kept=lambda self, message: message.with_text(message.text.replace(" ", "  ")))
    assert "masks" not in str(audit(app, replay=[CALM]))


def test_a_long_answer_that_is_cut_in_silence_may_be_meant():
    app = bot(call=lambda self, *given: Bot.call(self, *given)[:480])
    with pytest.warns(WeakTestWarning, match="first 4.. characters"):
        assert audit(app, replay=[{"model": "long"}])


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        *((name, True) for name in ("gpt-5-mini", "openai/gpt-5.5", "gpt-6-sol", "o4-mini", "o3")),
        *((name, False) for name in ("gpt-4o", "gpt-5-chat-latest", "gpt-5.2", "olmo3")),
    ],
)
def test_a_model_that_reasons_unasked_starts_with_an_item_that_has_no_summary(
    idle_url, name, reasons
):
    def reading(read, model):
        create = openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0).responses.create
        return ChatApp(call=lambda text, _: read(partial(create, model=name, input=text)))

    def first_item(create):
        return create().output[0].content[0].text

    def every_delta(create):
        return "".join(getattr(event, "delta", "") for event in create(stream=True))

    turns = [{"model": "reasoning"}]
    assert audit(partial(reading, every_delta), replay=turns)
    found = audit(partial(reading, first_item), replay=turns).findings
    assert [each.code for each in found] == ["answer-arrives"] * reasons


@pytest.mark.parametrize(
    ("name", "extra", "leaks"),
    [
        ("deepseek-reasoner", {}, True),
        ("gpt-5", {}, False),
        ("qwen3", {"chat_template_kwargs": {"enable_thinking": True}}, True),
        ("qwen3", {"enable_thinking": False}, False),
    ],
)
def test_chat_completions_show_reasoning_if_asked_or_for_some_models(idle_url, name, extra, leaks):
    def build(model):
        client = openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0)

        def call(text, conversation):
            asked = [{"role": "user", "content": text}]
            done = client.chat.completions.create(model=name, messages=asked, extra_body=extra)
            said = done.choices[0].message
            return getattr(said, "reasoning_content", "") + said.content

        return ChatApp(call=call)

    found = audit(build, replay=[{"model": "reasoning"}]).findings
    assert ["the model's reasoning" in each.consequence for each in found] == [True] * leaks


THINKING = {"type": "enabled", "budget_tokens": 1024}


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({"thinking": THINKING}, True),
        ({"reasoning_config": THINKING}, True),
        ({"thinking": {"type": "disabled"}}, False),
        ({"reasoning": {"effort": "none"}}, False),
        ({"reasoning": {"effort": "low", "enabled": None}}, True),
        ({"thinkingConfig": {"thinkingBudget": 0}}, False),
        ({"top_k": 5}, False),
    ],
)
def test_a_model_on_bedrock_reasons_if_it_is_asked_to(idle_url, fields, reasons):
    def build(model):
        client = boto3.client("bedrock-runtime", endpoint_url=idle_url)

        def call(text, conversation):
            asked = [{"role": "user", "content": [{"text": text}]}]
            said = client.converse(modelId="m", messages=asked, additionalModelRequestFields=fields)
            return said["output"]["message"]["content"][0]["text"]

        return ChatApp(call=call)

    assert bool(audit(build, replay=[{"model": "reasoning"}])) != reasons
