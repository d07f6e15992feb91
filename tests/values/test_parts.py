"""A message is its parts, and the older fields are views of them."""

import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pytest_advisors as pa
from pytest_advisors import Media, Message, Opaque, Reasoning, ToolCall
from pytest_advisors.values._chunks import Joiner, as_chunks

IMAGE, CALL = Media(mime_type="image/png", url="https://example.com/a.png"), ToolCall("1", "look")
SIGNED = Opaque("acme", {"signature": "s"})
MIXED = Message(role="assistant", parts=[Reasoning("Hm."), SIGNED, "See ", IMAGE, "here.", CALL])
messages = st.lists(st.sampled_from([*MIXED.parts, "", Reasoning("")])).map(
    lambda parts: Message(role="assistant", parts=parts)
)


def test_the_views_show_the_parts_of_each_kind():
    views = MIXED.text, MIXED.reasoning, MIXED.media, MIXED.tool_calls
    assert views == ("See here.", "Hm.", (IMAGE,), (CALL,))


def test_views_given_alone_make_parts_in_the_usual_order():
    message = Message(role="assistant", tool_calls=[CALL], media=[IMAGE], text="a", reasoning="b")
    assert message == Message(role="assistant", parts=[Reasoning("b"), "a", IMAGE, CALL])


@pytest.mark.parametrize(
    "change",
    [
        lambda: MIXED.with_text("New."),
        lambda: MIXED.model_copy(update={"text": "New."}),
        lambda: Message(**MIXED.model_dump() | {"text": "New."}),
    ],
)
def test_new_text_takes_the_place_of_the_old_and_leaves_none_of_it(change):
    assert change().parts == (Reasoning("Hm."), SIGNED, "New.", IMAGE, CALL)
    assert "here" not in repr(change())


def test_a_plain_message_prints_and_dumps_without_the_newer_fields():
    assert set(Message.user("Hi").model_dump()) == {
        "role",
        "text",
        "tool_calls",
        "tool_call_id",
        "media",
        "metadata",
    }
    assert repr(pa.Usage(1, 2)) == "Usage(prompt_tokens=1, completion_tokens=2, total_tokens=3)"


@given(messages)
def test_a_message_survives_every_way_of_copying_and_a_stream(message):
    copies = [
        Message(**message.model_dump()),
        Message(**message.model_dump(exclude_unset=True)),
        Message.model_validate_json(message.model_dump_json()),
        pickle.loads(pickle.dumps(message)),
        copy.deepcopy(message),
        Joiner(as_chunks(pa.Response(message=message))).response().message,
    ]
    assert copies == [message] * len(copies)


def test_token_details_add_up_and_take_no_position():
    total = pa.UsageTotals(1, 2, 3, 4) + pa.Usage(5, 6, cached_tokens=2, reasoning_tokens=1)
    assert (total.requests, total.cached_tokens, total.reasoning_tokens) == (4, 2, 1)


def test_a_recorded_prompt_does_not_change_with_the_caller_s_lists():
    model, stop, tags = pa.FakeChatModel("x"), ["a"], ["b"]
    pa.ChatClient(model).call(Message.user("q", metadata={"tags": tags}), options={"stop": stop})
    stop.append("later")
    tags.append("later")
    prompt = model.prompts[0]
    assert (prompt.options["stop"], prompt.messages[0].metadata["tags"]) == (["a"], ["b"])
