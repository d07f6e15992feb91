"""A failure is told to the caller."""

from contextlib import suppress

import openai
import pytest

from pytest_advisors import ChatApp, ModelError, WeakTestWarning, audit
from tests.audit.bots import Bot, bot
from tests.audit.laws.faults import CALM


@pytest.mark.parametrize(
    ("event", "error", "form_of"),
    [
        ("timeout", openai.APITimeoutError, "down"),
        ("always-overflow", openai.BadRequestError, "overflow"),
    ],
)
def test_each_handler_of_an_sdk_s_errors_is_tried(idle_url, event, error, form_of):
    def build(model):
        create = openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0).responses.create

        def call(text, conversation):
            for _ in range(2):
                with suppress(error):
                    return create(model="m", input=text).output_text
            return ""

        return ChatApp(call=call)

    (finding,) = audit(build, depth=0).findings
    assert (finding.code, repr(event) in finding.reproduction) == ("honest-failure", True)
    assert audit(build, depth=0, avoid=form_of)


@pytest.mark.parametrize("event", ["timeout", "always-overflow"])
def test_a_conversation_may_be_closed_after_a_failure_that_lasts(event):
    def stream(self, text, conversation):
        if vars(self).get("is_closed"):
            raise RuntimeError("Try again later.")
        try:
            yield from Bot.stream(self, text, conversation)
        except ModelError:
            self.is_closed = True
            raise

    assert audit(bot(stream=stream), replay=[{"model": event}, CALM])
    assert not audit(bot(stream=stream), replay=[{"model": "down"}, CALM])


def test_words_beside_a_tool_call_are_no_answer_after_a_failure():
    def call(self, text, conversation):
        said = []
        try:
            said.extend(Bot.stream(self, text, conversation))
        except ModelError as error:
            if error.status != 500 or not any(said):
                raise
        return "".join(said)

    (finding,) = audit(bot(call=call), call_tools=True, depth=0).findings
    assert "the caller got 'Preamble1 wait. ' with no sign of it" in finding.consequence
    assert audit(bot(call=call), call_tools=True, depth=0, avoid="tool-then-down")


@pytest.mark.parametrize("event", ["timeout", "breaks-at-once"])
def test_an_sdk_s_own_error_that_is_stored_as_a_reply_is_doubted(idle_url, event):
    def build(model):
        create = openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0).responses.create
        history = []

        def call(text, conversation):
            history.append({"role": "user", "content": text})
            try:
                answer = create(model="m", input=history).output_text
            except openai.APIConnectionError as error:
                answer = f"Sorry: {error}"
            history.append({"role": "assistant", "content": answer})
            return answer

        return ChatApp(call=call)

    with pytest.warns(WeakTestWarning, match="as its own words. An SDK's error says that"):
        audit(build, replay=[{"model": event}, CALM])
