import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from pytest_advisors import (
    ChatClient,
    Document,
    FakeEmbedding,
    Filter,
    QuestionAnswerAdvisor,
    StoreError,
    VectorStoreChatMemoryAdvisor,
)
from pytest_advisors.contracts import VectorStoreContract
from pytest_advisors.integrations.pgvector import PgVectorStore
from tests.integrations.servers import engine_at, run_sql


@pytest.fixture
def pg_store(postgres_url):
    # The planner would not use the index on a table as small as these.
    url = f"{postgres_url}?options=-c%20enable_seqscan%3Doff"
    with PgVectorStore(url, FakeEmbedding(), 256, table='my "docs"', create_schema=True) as store:
        yield store


class TestPgVectorStore(VectorStoreContract):
    @pytest.fixture
    def store(self, pg_store):
        return pg_store


def test_filters_mean_what_they_do_in_python(pg_store):
    values = [0, 1, 1.5, -2, True, False, "", "1", "a", "B", "é"]
    documents = [
        Document(text="x", id=str(n), metadata={"k": value})
        for n, value in enumerate([*values, None, [1], {"k": 1}])
    ] + [Document(text="x", id="none")]
    pg_store.add(documents)
    constants = st.sampled_from(values)
    comparisons = st.one_of(
        st.tuples(st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), constants),
        st.tuples(st.sampled_from(["IN", "NIN"]), st.tuples(constants, constants)),
        st.tuples(st.sampled_from(["IS NULL", "IS NOT NULL"])),
    ).map(lambda rest: Filter.Comparison("k", *rest))

    @given(comparisons, comparisons)
    def agree(one, other):
        for condition in (one, ~one, one & ~other, ~(one | other)):
            found = {hit.id for hit in pg_store.search("x", top_k=50, filter=condition)}
            assert found == {each.id for each in documents if condition.matches(each.metadata)}

    agree()


def test_writes_are_batched_atomic_and_indexed(postgres_url):
    batches = []

    def embed(texts):
        batches.append(len(texts))
        return FakeEmbedding(8)(texts)

    with PgVectorStore(postgres_url, embed, 8, batch_size=2, create_schema=True) as store:
        store.add([])
        run_sql(postgres_url, "ALTER TABLE vector_store ADD CHECK (content <> 'e')")
        with pytest.raises(StoreError, match="check constraint"):
            store.add([Document(text, text) for text in "abcde"])
        assert batches == [2, 2, 1]
        assert store.search("a") == []
    with psycopg.connect(postgres_url) as connection:
        indexes = str(connection.execute("SELECT indexdef FROM pg_indexes").fetchall())
    assert "USING hnsw (embedding vector_cosine_ops)" in indexes


def test_adding_and_deleting_at_once_do_not_deadlock(postgres_url):
    documents = [Document("x", str(n)) for n in range(10)]
    with PgVectorStore(postgres_url, FakeEmbedding(2), 2, create_schema=True) as store:
        for each in documents[::-1]:
            store.add([each])
        # Slow rows make the two statements meet in the middle.
        run_sql(
            postgres_url,
            "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN PERFORM pg_sleep(0.03); RETURN coalesce(NEW, OLD); END'",
            "CREATE TRIGGER slow BEFORE UPDATE OR DELETE ON vector_store "
            "FOR EACH ROW EXECUTE FUNCTION slow()",
        )
        with ThreadPoolExecutor(2) as pool:
            adding = pool.submit(store.add, documents[::-1])
            deleting = pool.submit(store.delete, filter="k IS NULL")
        assert (adding.result(), deleting.result()) == (None, 10)


def test_a_large_top_k_or_a_narrow_filter_needs_no_exact_search(postgres_url):
    def embed(texts):
        return [[random.Random(f"{text} {n}").random() for n in range(4)] for text in texts]

    statements, options = [], {"options": "-c enable_seqscan=off -c enable_bitmapscan=off"}
    with engine_at(postgres_url, connect_args=options) as engine:
        store = PgVectorStore(engine, embed, 4, create_schema=True)
        store.add([Document(str(n), metadata={"tenant": n % 25}) for n in range(400)])
        sa.event.listen(engine, "before_cursor_execute", lambda *args: statements.append(args[2]))
        assert len(store.search("q", 150)) == 150
        assert len(store.search("q", 10, filter="tenant == 3")) == 10
    assert sum("<=>" in each for each in statements) == 2


def test_one_store_serves_recall_and_retrieval(pg_store, fake_model, each_mode):
    pg_store.add(["Refunds take five days."])
    chain = [VectorStoreChatMemoryAdvisor(pg_store), QuestionAnswerAdvisor(pg_store, top_k=1)]
    client = ChatClient(fake_model.script("1", "2"), chain)
    each_mode(client, "my refunds code is 7", conversation_id="a")
    each_mode(client, "my refunds code is?", conversation_id="b")
    assert "five days" in fake_model.prompts[1].user_text
    assert "7" not in str(fake_model.prompts[1])
    client.forget("a")
    assert pg_store.delete(filter="advisors_memory == 1") == 2


@pytest.mark.parametrize(
    ("embed", "message"),
    [
        (FakeEmbedding(4), "4 dimensions.*needs 8"),
        (lambda texts: [[0] * 8], "not all zero"),
        (lambda text: [0.5] * 8, "one vector for each"),
        (FakeEmbedding(8), "vector_store.*does not exist"),
    ],
)
def test_a_wrong_embedding_or_a_missing_schema_is_named(postgres_url, embed, message):
    with PgVectorStore(postgres_url, embed, 8) as store, pytest.raises(StoreError, match=message):
        store.search("a")


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="up to 2000 dimensions"):
        PgVectorStore("sqlite://", FakeEmbedding(), 3072)
    with pytest.raises(ValueError, match="needs a postgresql"):
        PgVectorStore("sqlite://", FakeEmbedding(), 256)
