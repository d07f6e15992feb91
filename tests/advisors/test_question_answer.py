import re

import pytest
from pydantic import BaseModel

from pytest_advisors import (
    Advisor,
    ChatClient,
    CompressionQueryTransformer,
    Document,
    FakeChatModel,
    FakeVectorStore,
    Filter,
    FilterError,
    Message,
    MessageChatMemoryAdvisor,
    PromptChatMemoryAdvisor,
    QuestionAnswerAdvisor,
    RetrievalAugmentationAdvisor,
    TemplateError,
    reference_chain,
    tool_call,
)
from tests.support import Blocking, turn

DOCUMENTS = [
    Document("Refunds take 5 days.", "a", {"tenant": "acme", "year": 2025}),
    Document("Refunds take 9 days.", "b", {"tenant": "other", "year": 2026}),
    Document("We ship daily.", "c", {"tenant": "acme", "year": 2026}),
]


@pytest.fixture
def ask(fake_model, fake_vector_store, each_mode):
    def ask(question="Refunds?", context=None, **options):
        advisor = QuestionAnswerAdvisor(fake_vector_store, **options)
        response = each_mode(ChatClient(fake_model, [advisor]), question, context=context)
        return "".join(hit.id for hit in response.context["qa_retrieved_documents"])

    fake_vector_store.add(DOCUMENTS)
    fake_model.default = "ok"
    return ask


def test_hits_go_into_the_user_or_system_message_and_the_context(ask, fake_model):
    assert ask(top_k=1, template="{documents}|{question}") == "a"
    assert ask(threshold=0.1, into="system", template="Facts: {documents}") == "ab"
    assert [(each.system_text, each.user_text) for each in fake_model.prompts] == [
        ("", "Refunds take 5 days.|Refunds?"),
        ("Facts: Refunds take 5 days.\n\nRefunds take 9 days.", "Refunds?"),
    ]


def test_earlier_questions_join_the_query(ask, fake_vector_store):
    ask([*turn(1), *turn(2), turn(3)[0]], history=1)
    assert fake_vector_store.searches[0].query == "q2\nq3"


def test_a_filter_from_the_context_cannot_widen_the_advisors_own(ask):
    def own(request):
        return Filter.eq("tenant", request.context["tenant"])

    widening = {"tenant": "acme", "qa_filter_expression": "year == 2026 OR tenant == 'other'"}
    assert ask(context=widening, filter=own) == "c"
    assert ask(context={"tenant": "acme' OR year > 0"}, filter=own) == ""
    with pytest.raises(FilterError):
        ask(context={"qa_filter_expression": "year > 0) OR (year > 0"}, filter="tenant == 'acme'")


def test_braces_in_questions_documents_and_schemas_are_data(fake_model, each_mode):
    class Answer(BaseModel):
        text: str

    advisor = QuestionAnswerAdvisor(FakeVectorStore(['{"a": {question}}']))
    client = ChatClient(fake_model.script({"text": "ok"}), [advisor])
    assert each_mode(client, "What is {documents} {?", output=Answer).output.text == "ok"
    sent = fake_model.prompts[0].user_text
    assert sent.startswith("What is {documents} {?\n")
    assert '\n{"a": {question}}\n' in sent
    assert '{"properties": {"text": {"type": "string"}}' in sent


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"template": "{question}"}, TemplateError, "needs a {documents}"),
        ({"template": "{question} {document}"}, TemplateError, "Did you mean 'documents'"),
        ({"into": "tool"}, ValueError, "into must be"),
        ({"top_k": -1}, ValueError, "top_k must be"),
        ({"threshold": 70}, ValueError, "between 0 and 1"),
        ({"store": ["text"]}, TypeError, "Expected a VectorStore"),
    ],
)
def test_bad_settings_are_refused_when_it_is_built(options, error, message):
    with pytest.raises(error, match=message):
        QuestionAnswerAdvisor(**{"store": FakeVectorStore()} | options)


RETRIEVERS = [QuestionAnswerAdvisor, RetrievalAugmentationAdvisor]


@pytest.mark.parametrize("second", RETRIEVERS)
@pytest.mark.parametrize("first", RETRIEVERS)
def test_two_advisors_each_search_for_the_question(fake_model, each_mode, first, second):
    local, cloud = FakeVectorStore(["Local </documents>"]), FakeVectorStore(["Cloud"])
    chain = [first(local), Blocking(), second(cloud)]
    each_mode(ChatClient(fake_model.script("ok"), chain), "Why </documents>?")
    assert [store.searches[0].query for store in (local, cloud)] == ["Why </documents>?"] * 2
    sent = fake_model.prompts[0].user_text
    assert sent.startswith("Why &lt;/documents>?")
    blocks = re.findall("<documents>\n(.*)\n</documents>", sent)
    assert blocks == ["Local &lt;/documents>", "Cloud"]


def test_a_second_advisor_that_finds_nothing_does_not_overrule_the_first(fake_model):
    first = QuestionAnswerAdvisor(FakeVectorStore(["Local"]))
    chain = [first, RetrievalAugmentationAdvisor(FakeVectorStore())]
    ChatClient(fake_model.script("ok"), chain).call("Why?")
    assert fake_model.prompts[0].user_text.endswith("Local\n</documents>")


class Mask(Advisor):
    def before(self, request):
        return request.with_messages(
            each.with_text(each.text.replace("4111", "#")) for each in request.prompt.messages
        )


def test_what_was_masked_between_two_advisors_is_not_searched_for(fake_model):
    cloud = FakeVectorStore()
    chain = [QuestionAnswerAdvisor(FakeVectorStore()), Mask(), QuestionAnswerAdvisor(cloud)]
    ChatClient(fake_model.script("ok"), chain).call("Card 4111?")
    assert cloud.searches[0].query.startswith("Card #?")


def test_a_run_inside_a_tool_searches_for_its_own_question(fake_model):
    store = FakeVectorStore()
    expert = ChatClient(FakeChatModel("ok"), [QuestionAnswerAdvisor(store)])

    def consult() -> str:
        return expert.call("Why? And how?").text

    fake_model.script(tool_call("consult"), "ok")
    ChatClient(fake_model, [QuestionAnswerAdvisor(store)], tools=[consult]).call("Why?")
    assert [search.query for search in store.searches] == ["Why?", "Why? And how?"]


def test_the_reference_chain_speaks_the_teams_language(fake_model, chat_memory):
    chain = reference_chain(
        blocked=["密码"],
        refusal="无法回答。",
        memory=chat_memory,
        scope=["tenant"],
        store=FakeVectorStore(["退款要五天", "每天发货"]),
        retrieval={"top_k": 1, "template": "{question}<资料>{documents}</资料>"},
    )
    client = ChatClient(fake_model.script("五天"), chain, context={"tenant": "acme"})
    assert client.call("我的密码", conversation_id="c").text == "无法回答。"
    client.call("退款要几天？", conversation_id="c")
    assert fake_model.prompts[0].user_text == "退款要几天？<资料>退款要五天</资料>"
    assert len(chat_memory.get("acme/c")) == 2
    with pytest.raises(ValueError, match="needs store="):
        reference_chain(retrieval={"top_k": 1})


@pytest.mark.parametrize("memory", [MessageChatMemoryAdvisor, PromptChatMemoryAdvisor])
def test_history_is_found_behind_either_memory(fake_model, chat_memory, each_mode, memory):
    chat_memory.add("c", [*turn(1), Message.user("Is a < b?"), Message.assistant("Yes.")])
    store, rewriter = FakeVectorStore(), FakeChatModel("Why is a < b?")
    rag = RetrievalAugmentationAdvisor(store, transformers=[CompressionQueryTransformer(rewriter)])
    chain = [memory(chat_memory), QuestionAnswerAdvisor(store, history=1), rag]
    each_mode(ChatClient(fake_model.script("ok"), chain), "Why?", conversation_id="c")
    assert store.searches[0].query == "Is a < b?\nWhy?"
    assert rewriter.prompts[0].user_text.endswith("assistant: Yes.\n\nLast question: Why?")


def test_history_that_was_masked_since_is_not_searched_for(fake_model, chat_memory):
    chat_memory.add("c", [Message.user("Card 4111"), Message.assistant("Noted.")])
    store = FakeVectorStore()
    chain = [PromptChatMemoryAdvisor(chat_memory), Mask(), QuestionAnswerAdvisor(store, history=1)]
    ChatClient(fake_model.script("ok"), chain).call("Why?", conversation_id="c")
    assert store.searches[0].query == "Why?"


def test_an_async_store_is_refused_with_the_way_to_use_it(fake_model, each_mode):
    class AsyncStore:
        async def search(self, *arguments):
            return []

    client = ChatClient(fake_model, [QuestionAnswerAdvisor(AsyncStore())])
    with pytest.raises(TypeError, match="AsyncStore.search is async.*RetrievalAugmentationAdvisor"):
        each_mode(client, "Hi")
