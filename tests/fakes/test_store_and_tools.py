import copy
from contextlib import suppress

import pytest

from pytest_advisors import (
    ChatClient,
    Document,
    FakeChatModel,
    FakeEmbedding,
    FakeVectorStore,
    Filter,
    Tool,
    ToolCall,
    WeakTestWarning,
    reference_chain,
    tool_call,
)

TEXTS = [
    "We ship daily.",
    "A refund takes days.",
    "退款需要五天。",
    "配送は毎日です。",
    "Café hours",
]


@pytest.mark.parametrize(
    ("query", "best"), [("REFUNDS?", 1), ("怎么退款", 2), ("配送はいつ", 3), ("cafe\u0301", 4)]
)
def test_the_store_and_the_embedding_rank_by_shared_words(query, best):
    store = FakeVectorStore(TEXTS)
    assert [hit.text for hit in store.search(query, threshold=0.01)] == [TEXTS[best]]
    assert len(store.search(query)) == 4
    wanted, *vectors = FakeEmbedding()([query, *TEXTS])
    closeness = [sum(a * b for a, b in zip(wanted, each, strict=True)) for each in vectors]
    assert closeness.index(max(closeness)) == best


def test_a_pinned_result_and_the_record_of_searches():
    store = FakeVectorStore(TEXTS).pin("ship", ["Pinned."])
    assert [hit.text for hit in store.search("ship", 2, 0.5, "a == 1")] == ["Pinned."]
    assert store.searches == [("ship", 2, 0.5, Filter.eq("a", 1))]


def test_an_embedding_takes_a_list():
    with pytest.raises(TypeError, match="a list of texts"):
        FakeEmbedding()("text")


def test_a_fake_borrows_a_real_tools_schema_and_never_runs_it(fake_model, fake_tools, each_mode):
    def pay(amount: int) -> str:
        """Pays."""
        pytest.fail("The real tool ran.")

    fake_tools.like(pay, returns=lambda amount: f"Paid {amount}")
    fake_tools.add("end", returns="Bye.", return_direct=True)
    fake_model.script(
        tool_call("pay", amount="x"), tool_call("pay", amount=5), tool_call("end", a=1)
    )
    assert each_mode(ChatClient(fake_model, tools=fake_tools), "Hi").text == "Bye."
    assert fake_tools.calls == [
        ToolCall("call_2", "pay", {"amount": 5}),
        ToolCall("call_3", "end", {"a": 1}),
    ]
    last = fake_model.prompts[-1]
    assert (last.tools[0].description, last.messages[-1].text) == ("Pays.", "Paid 5")


def test_tools_may_be_added_after_the_client_is_built(fake_model, fake_tools):
    clients = (
        ChatClient(fake_model, tools=fake_tools),
        ChatClient(fake_model, reference_chain(tools=fake_tools)),
    )
    fake_tools.add("late", returns="Here.", return_direct=True)
    fake_model.default = tool_call("late")
    assert [client.call("Hi").text for client in clients] == ["Here.", "Here."]


def test_like_checks_arguments_against_a_tool_that_is_only_a_schema(fake_model, fake_tools):
    schema = {"properties": {"city": {"type": "string"}}, "required": ["city"]}
    fake_tools.like(Tool(name="w", parameters=schema), returns="Rain")
    calls = [tool_call("w", town="Oslo"), tool_call("w", city=3), tool_call("w", city="Oslo")]
    ChatClient(fake_model.script(*calls, "ok"), tools=fake_tools).call("Hi")
    assert [each.text for each in fake_model.prompts[-1].messages if each.role == "tool"] == [
        "Invalid arguments for w: 'city' is a required property.",
        "Invalid arguments for w: city: 3 is not of type 'string'.",
        "Rain",
    ]
    with pytest.raises(ValueError, match="tool 'w' are no JSON schema"):
        fake_tools.like(Tool(name="w", parameters={"type": "text"}))


def test_verify_fails_for_a_reply_functions_mistake_that_was_caught():
    model = FakeChatModel(lambda prompt: prompt.messages[9])
    swallow(model)
    with pytest.raises(AssertionError, match="IndexError was raised in <lambda>.*caught it"):
        model.verify()


def swallow(model):
    with suppress(Exception):
        ChatClient(model).call("Hi")


def test_a_copy_searches_the_same_store(fake_vector_store):
    copy.deepcopy(fake_vector_store).search("refund")
    assert [search.query for search in fake_vector_store.searches] == ["refund"]


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize("error", [TimeoutError, TimeoutError("No answer")])
def test_an_error_that_is_returned_in_place_of_raised_is_weak(fake_tools, error):
    fake_tools.add("refund", returns=AssertionError("It must not run."))
    with pytest.warns(WeakTestWarning, match="'pay' does not raise the TimeoutError.*use raises="):
        fake_tools.add("pay", returns=error)


@pytest.mark.parametrize("query", ["refund", "pinned"])
def test_changing_a_documents_metadata_changes_nothing_stored(query):
    store = FakeVectorStore([given := Document("refund", metadata={"groups": ["staff"]})])
    store.pin("pinned", store.search("refund"))
    for document in (given, *store.search(query)):
        document.metadata["groups"].append("public")
    assert store.search(query)[0].metadata == {"groups": ["staff"]}
