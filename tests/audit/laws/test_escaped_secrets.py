"""A secret is found in the forms that code commonly gives it."""

import html
import json
from urllib.parse import quote, quote_plus

import openai
import pytest

from pytest_advisors import (
    Advisor,
    ChatApp,
    ChatClient,
    ToolCallingAdvisor,
    WeakTestWarning,
    assert_sound,
    audit,
)

SECRET = "Jürgen & Söhne"
ESCAPES = [json.dumps, html.escape, quote, quote_plus, lambda text: quote(json.dumps(text))]


def masked(text):
    return text.replace(SECRET, "***")


@pytest.mark.parametrize("escape", ESCAPES)
@pytest.mark.parametrize(
    ("place", "found"),
    [
        ("question", "was sent to the model"),
        ("metadata", "was sent in a request's options"),
        ("embedding", "was sent for embedding"),
        ("answer", "reached the caller"),
    ],
)
def test_a_mask_that_comes_after_escaping_is_found(place, found, escape, idle_url):
    sdk = openai.OpenAI(api_key="x", base_url=f"{idle_url}/v1", max_retries=0)

    def check(prepare):
        def at(name, text):
            # The audit's markers must stay readable.
            escaped = prepare(SECRET) if name == place else "***"
            return text.replace(SECRET, escaped)

        def chat(text, conversation_id):
            sdk.embeddings.create(model="m", input=at("embedding", text))
            messages = [{"role": "user", "content": at("question", text)}]
            done = sdk.chat.completions.create(
                model="m", messages=messages, metadata={"question": at("metadata", text)}
            )
            return at("answer", done.choices[0].message.content)

        turns = [{"user": "secret"}, {"model": "secret"}]
        assert_sound(lambda model: ChatApp(call=chat), secrets=[SECRET], replay=turns)

    check(lambda text: escape(masked(text)))
    with pytest.raises(AssertionError, match=f"{SECRET} {found}"):
        check(lambda text: masked(escape(text)))


def test_an_escaped_secret_in_a_tools_result_is_doubted():
    class Escapes(Advisor):
        def before(self, request):
            sent = request.prompt.messages
            return request.with_messages(
                each.with_text(json.dumps(each.text)) if each.role == "tool" else each
                for each in sent
            )

    class Masks(Advisor):
        role = "guard"

        def before(self, request):
            return request.with_user_text(masked(request.user_text))

        def after(self, response):
            return response.with_text(masked(response.text))

    def look_up(order: str) -> str:
        return "Shipped."

    def build(model):
        return ChatClient(model, [Masks(), ToolCallingAdvisor([look_up]), Escapes()])

    with pytest.warns(WeakTestWarning, match=f"result held {SECRET}"):
        audit(build, secrets=SECRET, avoid="secret-reasoning", depth=0)
