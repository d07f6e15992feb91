import pytest

from pytest_advisors import (
    ChatClient,
    CompressionQueryTransformer,
    ContextualQueryAugmenter,
    Document,
    DocumentRetriever,
    MessageChatMemoryAdvisor,
    MultiQueryExpander,
    RetrievalAugmentationAdvisor,
    RewriteQueryTransformer,
    TranslationQueryTransformer,
    VectorStoreDocumentRetriever,
)


@pytest.fixture
def found(fake_model, each_mode):
    def found(retriever, question="q", context=None, **stages):
        client = ChatClient(fake_model, [RetrievalAugmentationAdvisor(retriever, **stages)])
        response = each_mode(client, question, context=context)
        return [hit.text for hit in response.context["rag_document_context"]]

    fake_model.default = "ok"
    return found


def test_a_follow_up_is_searched_with_it_resolved(
    fake_model, fake_judge, fake_vector_store, chat_memory, each_mode
):
    fake_model.script("A Java framework.", "PGVector.")
    fake_judge.script(" Which stores does Spring AI support?\n")
    fake_vector_store.add(["Spring AI supports PGVector."])
    rag = RetrievalAugmentationAdvisor(
        fake_vector_store, transformers=[CompressionQueryTransformer(fake_judge)]
    )
    client = ChatClient(fake_model, [MessageChatMemoryAdvisor(chat_memory), rag])
    for question in ("What is Spring AI?", "which stores does it support?"):
        each_mode(client, question, conversation_id="c")
    assert fake_vector_store.searches[-1].query == "Which stores does Spring AI support?"
    assert (
        "user: What is Spring AI?\nassistant: A Java framework." in fake_judge.prompts[0].user_text
    )
    assert fake_model.prompts[-1].user_text.startswith("which stores does it support?\n")


def test_transformers_run_in_turn_and_a_blank_result_changes_nothing(found, fake_judge):
    async def shout(query):
        return query.text.upper()

    fake_judge.script("hello", "")
    stages = [
        TranslationQueryTransformer(fake_judge, "English", template="{language}: {question}"),
        shout,
        RewriteQueryTransformer(fake_judge, target="wiki", template="{target}: {question}"),
    ]
    assert found(lambda text: [text], "你好", transformers=stages) == ["HELLO"]
    assert [each.user_text for each in fake_judge.prompts] == ["English: 你好", "wiki: HELLO"]


def test_variants_are_searched_and_joined_by_best_score(found, fake_judge):
    class Scored(DocumentRetriever):
        async def retrieve(self, query):
            score = {"q": 0.2, "a": 0.9, "b": 0.5}[query.text]
            return [Document(query.text, score=score), Document("shared", score=score - 0.1)]

    fake_judge.default = "1. a\n\n- b\nc"
    assert found(Scored(), expander=MultiQueryExpander(fake_judge, 2)) == ["a", "shared", "b", "q"]
    without = MultiQueryExpander(fake_judge, 1, include_original=False)
    assert found(Scored(), expander=without) == ["a", "shared"]


def test_every_stage_can_be_a_function(found, fake_model):
    assert found(
        lambda text: [text],
        expander=lambda query: ["a", "b", "a", "c"],
        joiner=lambda lists: [hits[0] for hits in reversed(lists)],
        post_processors=[lambda query, documents: documents[:2]],
        augmenter=lambda query, documents: f"{query.text} + {len(documents)}",
    ) == ["c", "b"]
    assert fake_model.prompts[0].user_text == "q + 2"


def test_with_no_documents_the_model_is_told_to_decline_unless_allowed(found, fake_model):
    found(lambda text: [])
    found(lambda text: [], augmenter=ContextualQueryAugmenter(allow_empty_context=True))
    assert ["cannot answer" in each.user_text for each in fake_model.prompts] == [True, False]
    assert fake_model.prompts[1].user_text == "q"


def test_a_stores_filter_and_the_contexts_both_hold(found, fake_vector_store):
    fake_vector_store.add([Document(str(n), metadata={"n": n}) for n in range(4)])
    retriever = VectorStoreDocumentRetriever(fake_vector_store, filter="n > 0")
    assert found(retriever, context={"vector_store_filter_expression": "n < 3"}) == ["1", "2"]
