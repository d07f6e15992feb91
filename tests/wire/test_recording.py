"""A fake server stands in for the real provider."""

import json
import os
import re
from contextlib import contextmanager, suppress
from itertools import islice
from uuid import uuid4

import httpx
import openai
import pytest
from hypothesis import given, settings

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    FakeLlmServer,
    LoadError,
    failure,
    reply,
    tool_call,
)
from pytest_advisors.strategies import awkward_text
from pytest_advisors.wire.recording._api import RecordedLlmApi
from pytest_advisors.wire.recording._server import RecordedLlmServer
from tests.wire.clients import CLIENTS
from tests.wire.conftest import NO_CERTIFICATES

KEY = "sk-real-0123456789abcdefghij"
PATH = "/v1/chat/completions"


@pytest.fixture
def real(fake_llm_server):
    return fake_llm_server


@pytest.fixture
def path(tmp_path, real):
    return tmp_path / "recording.yaml"


@pytest.fixture
def session(path, real):
    """Records, or replays and checks that the provider is not asked."""

    @contextmanager
    def session(records=False, problem=None):
        asked = len(real.requests)
        with RecordedLlmApi(FakeChatModel(), path, records=records, command="COMMAND") as api:
            api._client = httpx.Client(verify=NO_CERTIFICATES)
            yield api
            if records:
                api._save()
        assert records or len(real.requests) == asked
        assert problem in "\n".join(api._problems()) if problem else api._problems() == []

    return session


@pytest.fixture
def sdk(real):
    http = openai.DefaultHttpxClient(verify=NO_CERTIFICATES)
    with openai.OpenAI(base_url=f"{real.url}/v1", api_key=KEY, http_client=http) as client:
        yield client


def user(text):
    return [{"role": "user", "content": text}]


def ask(sdk, text, model="m", **options):
    answer = sdk.chat.completions.create(model=model, messages=user(text), **options)
    if options.get("stream"):
        return "".join(each.choices[0].delta.content or "" for each in answer)
    return answer.choices[0].message.content


def test_the_file_is_a_script_that_shows_each_prompt(session, sdk, fake_model, path):
    fake_model.script(reply("Oslo.", usage=(3, 1)), "It is Bergen.")
    with session(records=True):
        ask(sdk, "The capital\n\tof Norway?", temperature=0)
        ask(sdk, "And the rainiest?", stream=True)
    assert path.read_text() == (
        "version: 1\nreplies:\n"
        "- prompt: |\n    [user]\n      The capital\n      \tof Norway?\n"
        '    [option model]\n      "m"\n    [option temperature]\n      0\n'
        '  text: "Oslo."\n'
        "  usage:\n    prompt_tokens: 3\n    completion_tokens: 1\n    total_tokens: 4\n"
        '- prompt: |\n    [user]\n      And the rainiest?\n    [option model]\n      "m"\n'
        '  chunks: ["It ", "is ", "Bergen."]\n  usage: null\n'
    )
    assert ChatClient(FakeChatModel().load(path)).call("Anything").text == "Oslo."


def test_replies_are_found_by_prompt_in_any_order_called_or_streamed(session, sdk, fake_model):
    fake_model.script("A first.", "B.", "A again.", "A by another.")
    with session(records=True):
        ask(sdk, "a"), ask(sdk, "b", stream=True), ask(sdk, "a"), ask(sdk, "a", model="other")
    with session() as api:
        assert [
            ask(sdk, "a", model="other"),
            ask(sdk, "b"),
            ask(sdk, "a", stream=True),
            ask(sdk, "a"),
        ] == ["A by another.", "B.", "A first.", "A again."]
    assert [each.user_text for each in api.prompts] == ["a", "b", "a", "a"]


@settings(max_examples=15)
@given(awkward_text().filter(str.strip))
def test_any_text_is_recorded_exactly(session, sdk, fake_model, path, text):
    path.unlink(missing_ok=True)
    fake_model.script(text)
    for records in (True, False):
        with session(records):
            assert ask(sdk, text, stream=records) == text


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_every_library_records_a_stream(session, real, fake_model, client):
    fake_model.script("One two")
    for records in (True, False):
        with session(records):
            body = json.dumps({"model": "m", "messages": user("Hi"), "stream": True})
            assert '"two"' in client.post(real.url + PATH, body)[1]


@pytest.mark.parametrize(
    ("prompts", "problem"),
    [
        (["Say hello.\nBe kind."], "   [user]\n     Say hello.\n  -  Be brief.\n  +  Be kind.\n"),
        (["Say hello.\nBe brief."] * 2, "Call 2 repeats a prompt that was recorded 1 time."),
        (["Other"], "never sent 1 of the 2 prompts in its recording, such as:\n  [user]\n    Say"),
    ],
)
def test_a_change_is_explained(session, sdk, fake_model, prompts, problem):
    fake_model.default = "ok"
    with session(records=True):
        ask(sdk, "Other"), ask(sdk, "Say hello.\nBe brief.")
    with session(problem=problem) as api, suppress(openai.BadRequestError):
        for prompt in prompts:
            ask(sdk, prompt)
    assert api._problems()[0].endswith("up to date with:\n  COMMAND")


def test_only_what_is_outdated_is_recorded_again(session, sdk, real, fake_model, path):
    fake_model.script("Kept.", "Dropped.", "New.")
    with session(records=True):
        ask(sdk, "a"), ask(sdk, "b")
    edited = path.read_text().replace('"Kept."', "1.10\n  delay: 2") + "# A note.\n"
    path.write_text(edited)
    with session(records=True):
        ask(sdk, "b"), ask(sdk, "a")
    assert (len(real.requests), path.read_text()) == (2, edited)
    with session(records=True):
        assert [ask(sdk, "a"), ask(sdk, "c")] == ["1.10", "New."]
    assert ("text: 1.10\n  delay: 2" in path.read_text(), "Dropped" in path.read_text()) == (1, 0)
    with session(records=True):
        pass
    assert list(path.parent.iterdir()) == []


def test_a_reply_repeats_the_ids_and_dates_of_this_run(session, sdk, fake_model):
    def conversation(day):
        order = str(uuid4())
        messages = user(f"Today is {day}. Where is {order}?")
        first = sdk.chat.completions.create(model="m", messages=messages).choices[0].message
        [call] = first.tool_calls
        assert json.loads(call.function.arguments) == {"ids": [order]}
        messages += [first, {"role": "tool", "tool_call_id": call.id, "content": "Sent."}]
        last = sdk.chat.completions.create(model="m", messages=messages, stream=True)
        return "".join(each.choices[0].delta.content or "" for each in last)

    fake_model.script(
        lambda prompt: tool_call("find", ids=[prompt.user_text[-37:-1]]),
        "It left on 1 May 2026, and comes on 3 May 2026.",
    )
    with session(records=True):
        conversation("1 May 2026")
    with session():
        assert conversation("2 May 2026") == "It left on 2 May 2026, and comes on 3 May 2026."


@pytest.mark.parametrize(("amount", "is_doubted"), [(120, False), (12000, True)])
def test_a_changed_field_that_a_mask_hides_is_doubted(session, sdk, fake_model, amount, is_doubted):
    fake_model.script("Paid.")
    with session(records=True):
        ask(sdk, "2026-05-01 09:30:00,120,Acme")
    with session() as api:
        assert ask(sdk, f"2026-05-02 10:00:00,{amount},Acme") == "Paid."
    assert ["took ',12000'" in each for each in api._weaknesses()] == [True] * is_doubted


def test_the_very_prompt_wins_and_masks_can_be_changed(session, sdk, fake_model):
    fake_model.script("Friday.", "Saturday.", "Open.")
    with session(records=True):
        ask(sdk, "2026-05-01"), ask(sdk, "2026-05-02"), ask(sdk, "Ticket 7")
    with session(problem="-  2026-05-01\n  +  2026-05-03") as api:
        assert ask(sdk, "2026-05-02") == "Saturday."
        api.mask = re.compile(r"Ticket \d+")
        assert (ask(sdk, "Ticket 8"), len(api.mask)) == ("Open.", 1)
        with pytest.raises(openai.BadRequestError):
            ask(sdk, "2026-05-03")


def test_failures_and_cut_streams_replay_as_they_happened(session, sdk, fake_model):
    fake_model.script(
        failure(429),
        "Retried.",
        failure(400, "Too long.", code="context_length_exceeded"),
        reply("One two three", fail_after=2),
    )
    for records in (True, False):
        with session(records):
            assert ask(sdk, "a") == "Retried."
            with pytest.raises(openai.BadRequestError, match="Too long") as caught:
                ask(sdk, "b")
            assert caught.value.code == "context_length_exceeded"
            pieces = []
            with pytest.raises(openai.APIConnectionError):
                pieces += sdk.chat.completions.create(model="m", messages=user("c"), stream=True)
            assert pieces[-1].choices[0].delta.content == "two "


@pytest.mark.parametrize("closed", [True, False])
def test_an_abandoned_stream_is_recorded_as_cut(session, sdk, fake_model, path, closed):
    fake_model.script("Do not delete it.")
    for records in (True, False):
        with session(records):
            stream = sdk.chat.completions.create(model="m", messages=user("Hi"), stream=True)
            assert list(islice(stream, 2))[1].choices[0].delta.content == "Do "
            if closed:
                stream.close()
    assert path.read_text().endswith('chunks: ["Do "]\n  fail_after: 1\n')


def test_no_credential_is_written(session, sdk, real, fake_model, path):
    fake_model.default = f"Your key is {KEY}."
    search = {"data_sources": [{"parameters": {"authentication": {"key": "hunter2"}}}]}
    with session(records=True):
        ask(sdk, f"My key is {KEY}", stream=True, extra_body=search, extra_headers={"X-A": "Own"})
    assert not re.search("sk-real|0123|hunter2|Own|127.0", path.read_text())
    with session():
        other = sdk.with_options(api_key="sk-other-0123456789abcdefghij")
        assert ask(other, f"My key is {other.api_key}", extra_body=search).endswith("[redacted].")


def test_the_provider_gets_the_real_credentials(path, monkeypatch):
    with FakeLlmServer(FakeChatModel("ok")) as real:
        real.router.post().side_effect = lambda sent: keys.append(sent.headers["authorization"])
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        keys = []
        with RecordedLlmApi(FakeChatModel(), path, records=True, command=""):
            ask(openai.OpenAI(base_url=real.url), "Hi")
            assert os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] == "True"
    assert keys == [f"Bearer {KEY}"]


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (httpx.Response(401, json={"error": f"Bad key {KEY}"}), "Bad key [redacted]\nCheck the"),
        (httpx.Response(200, html="<h1>Welcome</h1>"), "Is the base URL right?"),
        (httpx.ConnectError, "it did not answer (RemoteProtocolError"),
    ],
)
def test_a_mistake_in_the_set_up_is_not_recorded(session, sdk, real, path, answer, problem):
    real.router.post().side_effect = [answer]
    with session(records=True, problem=problem), suppress(Exception):
        ask(sdk, "Hi")
    assert not path.exists()


def test_half_a_character_in_a_chunk_loads(session, real):
    deltas = [
        {"delta": {"content": "\ud83d"}},
        {"delta": {"content": "\ude00"}, "finish_reason": "stop"},
    ]
    events = "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in deltas)
    real.router.post().respond(text=events, content_type="text/event-stream")
    for records in (True, False):
        with session(records):
            body = json.dumps({"model": "m", "messages": user("Hi"), "stream": True})
            assert "\\ude00" in CLIENTS["httpx"].post(real.url + PATH, body)[1]


def test_the_server_refuses_a_file_that_it_could_not_write(path, idle_url):
    path.touch()
    with pytest.raises(LoadError, match="cannot write in its folder"):
        RecordedLlmServer(FakeChatModel(), path / "a.yaml", 0, idle_url)


@pytest.mark.parametrize("stream", [False, True])
def test_a_stored_response_is_followed_under_the_providers_own_ids(session, sdk, real, stream):
    given = []

    def provider(request):
        asked = json.loads(request.content)
        if asked.get("previous_response_id") not in (None, *given):
            return httpx.Response(400, json={"error": {"message": "No such response."}})
        text = {"type": "output_text", "text": f"On {len(str(asked['input']))}.", "annotations": []}
        item = {"type": "message", "id": f"msg_{uuid4()}", "role": "assistant", "content": [text]}
        given.append(f"resp_{uuid4()}")
        body = {"id": given[-1], "status": "completed", "output": [item]}
        if not asked.get("stream"):
            return httpx.Response(200, json=body)
        event = f"data: {json.dumps({'type': 'response.completed', 'response': body})}\n\n"
        return httpx.Response(200, text=event, headers={"content-type": "text/event-stream"})

    def conversation(question):
        first = sdk.responses.create(model="m", input="Hi", stream=stream)
        if stream:  # It is left open, with its last event read.
            first = next(each for each in first if each.type == "response.completed").response
        sdk.responses.create(model="m", input=[{"id": first.output[0].id}, *user("Why?")])
        return sdk.responses.create(model="m", input=question, previous_response_id=first.id)

    real.router.post().mock(side_effect=provider)
    for records in (True, False):
        with session(records):
            assert conversation("More").output_text == "On 4."
    with session(True, problem="record it afresh"), pytest.raises(openai.BadRequestError):
        conversation("Changed")


def test_the_order_of_a_blocks_keys_is_no_change(session, sdk, fake_model):
    fake_model.script("ok")
    item = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    for records, sent in ((True, item), (False, dict(reversed(item.items())))):
        with session(records):
            assert sdk.responses.create(model="m", input=[sent, *user("Hi")]).output_text == "ok"


def test_embeddings_routes_and_routed_models_stay_fakes(session, sdk, real, path):
    with session(records=True) as api:
        api.route("judge", FakeChatModel("Scripted."))
        api.router.get("/v1/files").respond(json={"data": []})
        assert (ask(sdk, "Hi", model="judge"), sdk.files.list().data) == ("Scripted.", [])
        assert sdk.embeddings.create(model="m", input="Hi").data
    assert (real.requests, path.exists()) == ([], False)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("- Hello", "it is no recording"),
        ("- {prompt: a, text: b}\n- Hello", "line 2: reply 2 has no prompt"),
        ("replies: [{prompt: a, text: b}]\ndefault: c", "a recording has only replies"),
    ],
)
def test_a_script_is_not_taken_for_a_recording(path, text, problem):
    path.write_text(text)
    with pytest.raises(LoadError, match=problem):
        RecordedLlmApi(FakeChatModel(), path, records=True, command="")


def tools(**fields):
    return [{"type": "function", "function": {"name": "f", **fields}}]


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"stream_options": {"include_usage": True}}, "+[option stream_options]"),
        ({"tools": tools(strict=True)}, "+[option strict tools]"),
    ],
)
def test_a_field_that_the_provider_may_reject_needs_a_new_recording(
    session, sdk, real, change, shown
):
    lax = {"choices": [{"message": {"role": "assistant", "content": "Fine."}}]}
    real.router.post(PATH).respond(json=lax)
    recorded = {"tools": tools()}
    with session(records=True):
        ask(sdk, "a", **recorded)
    with session():
        ask(sdk, "a", tools=tools(strict=False), stream=True, stream_options={})
    with session(problem=shown), pytest.raises(openai.BadRequestError):
        ask(sdk, "a", **recorded | change)
    for records in (True, False):
        with session(records):
            assert ask(sdk, "a", **recorded | change) == "Fine."
