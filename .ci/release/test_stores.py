"""Databases that the release wrote read back whole, and take more data."""

from datetime import timedelta

import dumps
import pytest
import samples
from samples import CONVERSATION, DAY, MESSAGES, RECORDED, USER, recorded_json

from pytest_advisors import Document, FakeClock, Message, UsageTotals

READINGS = recorded_json("readings.json")


@pytest.fixture
def database(url):
    dumps.restore(url, RECORDED)
    return url


@pytest.fixture
def vectors(postgres_url):
    dumps.restore(postgres_url, RECORDED)
    with samples.vector_store(postgres_url) as store:
        yield store


def test_conversations_read_back_whole(database):
    with samples.conversation_store(database) as repository:
        assert samples.read_conversations(repository) == READINGS["conversations"]
        assert repository.load(CONVERSATION) == MESSAGES


def test_a_conversation_takes_more_messages_and_can_be_rewritten(database):
    with samples.conversation_store(database) as repository:
        repository.append(CONVERSATION, MESSAGES[1:])
    with samples.conversation_store(database) as repository:
        assert repository.load(CONVERSATION) == MESSAGES + MESSAGES[1:]
        repository.update(CONVERSATION, lambda stored: stored[: len(MESSAGES)])
        assert samples.read_conversations(repository) == READINGS["conversations"]


def test_a_tenants_conversation_goes_on(database):
    with samples.conversation_store(database) as repository:
        sent = samples.scoped_turn(repository, "Og nå?")
    earlier = (Message.user("Hvor er pakken?"), Message.assistant("På vei."))
    assert sent == (*earlier, Message.user("Og nå?"))


def test_conversations_keep_their_age(database):
    with FakeClock() as clock, samples.conversation_store(database, max_idle_days=30) as repository:
        clock.advance(timedelta(days=30, minutes=-1))
        assert repository.purge() == []
        clock.advance(timedelta(minutes=2))
        assert sorted(repository.purge()) == sorted(READINGS["conversations"]["stored"])


def test_usage_reads_back_whole(database):
    with samples.usage_store(database) as store:
        assert samples.read_usage(store) == READINGS["usage"]


def test_usage_adds_to_the_stored_counts(database):
    more = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 4, "requests": 8}
    with samples.usage_store(database) as store:
        store.add(USER, CONVERSATION, DAY, UsageTotals(**more))
        store.add(USER, "new", DAY, UsageTotals(**more))
        totals = samples.read_usage(store)
    for span, times in {"conversation": 1, "day": 2, "month": 2, "someone else": 0}.items():
        before = READINGS["usage"][span]
        assert totals[span] == {name: before[name] + times * more[name] for name in more}


def test_vectors_read_back_whole(vectors):
    assert samples.read_vectors(vectors) == READINGS["vectors"]


def test_known_documents_are_replaced_and_new_ones_added(vectors):
    vectors.add([*samples.DOCUMENTS, Document("Frakt er gratis.", "new")])
    assert vectors.search("frakt gratis")[0].id == "new"
    assert vectors.delete(ids=["new"]) == 1
    assert samples.read_vectors(vectors) == READINGS["vectors"]


@pytest.mark.parametrize("across", ["conversation", "user"])
def test_a_vector_memory_recalls_what_it_stored(vectors, across):
    recalled = samples.recalling_turn(vectors, "What is my cat called?", across=across)
    assert "My cat is called Blåbær." in recalled
    assert "A fine name." in recalled
    assert "Refunds" not in recalled
