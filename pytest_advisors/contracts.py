"""Test suites for your own stores. Every store in this package passes them.

Subclass one under a name that starts with Test, and give it the fixture that it asks for.
"""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import NoReturn

import pytest

from pytest_advisors.memory._repository import ChatMemoryRepository
from pytest_advisors.retrieval._filter import Filter
from pytest_advisors.retrieval._vector_store import VectorStore
from pytest_advisors.usage._store import UsageStore, UsageTotals
from pytest_advisors.values._documents import Document
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._parts import Media, ToolCall

__all__ = ["ChatMemoryRepositoryContract", "UsageStoreContract", "VectorStoreContract"]

_AWKWARD = 'it\'s "{a}" \\ %_*; -- 退款 🙂\r\n '
_IDS = ("a", "A", "a ", "a:b", "a%", "a*", "' OR '1'='1", "会话")
_DOCUMENTS = (
    Document(
        text="refund within five days", id="refund", metadata={"kind": "policy", "year": 2020}
    ),
    Document(text="shipping takes two days", id="ship", metadata={"kind": "faq", "year": 2024.5}),
    Document(text="green tea leaves", id="tea", metadata={"kind": _AWKWARD, "on sale": True}),
)
_DAY = date(2026, 1, 31)


def _missing(fixture: str, kind: type) -> NoReturn:
    pytest.fail(
        f"Give your subclass a fixture `{fixture}`: an empty {kind.__name__}.", pytrace=False
    )


def _turn(label: object) -> list[Message]:
    return [Message.user(f"question {label}"), Message.assistant(f"answer {label}")]


def _found(store: VectorStore, condition: Filter | str | None = None) -> list[str]:
    return sorted(hit.id for hit in store.search("days", top_k=100, filter=condition))


class VectorStoreContract:
    @pytest.fixture
    def store(self) -> VectorStore:
        _missing("store", VectorStore)

    @pytest.fixture
    def filled(self, store: VectorStore) -> VectorStore:
        store.add(_DOCUMENTS)
        return store

    def test_an_empty_store_finds_nothing(self, store: VectorStore) -> None:
        store.add([])
        assert store.search("refund") == []

    def test_the_best_hit_comes_first_and_whole(self, filled: VectorStore) -> None:
        hits = filled.search("green tea leaves")
        assert hits[0].model_copy(update={"score": None}) == _DOCUMENTS[2]
        scores = [hit.score for hit in hits if hit.score is not None and 0 <= hit.score <= 1]
        assert len(scores) == len(hits)
        assert scores == sorted(scores, reverse=True)

    def test_top_k_is_filled_unless_a_threshold_stops_it(self, filled: VectorStore) -> None:
        assert [len(filled.search("tea", top_k=k)) for k in (0, 2, 9)] == [0, 2, 3]
        assert [hit.id for hit in filled.search("green tea leaves", threshold=0.99)] == ["tea"]

    def test_a_known_id_is_replaced(self, filled: VectorStore) -> None:
        filled.add([Document(text=_AWKWARD, id="tea")])
        assert _found(filled) == ["refund", "ship", "tea"]
        assert [(h.text, h.metadata) for h in filled.search(_AWKWARD, top_k=1)] == [(_AWKWARD, {})]

    @pytest.mark.parametrize(
        ("condition", "ids"),
        [
            ("kind == 'faq'", ["ship"]),
            ("year == 2020.0", ["refund"]),
            ("year != 2020", ["ship"]),
            ("year > 2020 OR year < 300", ["ship"]),
            ("year <= 2020 AND kind >= 'Z'", ["refund"]),
            ("year IN [1, 2020]", ["refund"]),
            ("year NIN [2020]", ["ship"]),
            ("NOT year >= 2021", ["refund", "tea"]),
            ("year IS NULL", ["tea"]),
            ("'on sale' IS NOT NULL AND 'on sale' == true", ["tea"]),
            ("year == '2020' OR 'on sale' == 1 OR kind > 0", []),
            (Filter.eq("kind", _AWKWARD), ["tea"]),
            (Filter.eq("' OR '1'='1", "' OR '1'='1"), []),
        ],
        ids=lambda value: ascii(str(value)),
    )
    def test_filter(self, filled: VectorStore, condition: Filter | str, ids: list[str]) -> None:
        assert _found(filled, condition) == ids

    def test_a_filter_applies_before_top_k(self, filled: VectorStore) -> None:
        filled.add([Document(text=f"refund {n}", id=str(n)) for n in range(100)])
        assert [hit.id for hit in filled.search("refund", 1, filter="kind == 'faq'")] == ["ship"]

    def test_delete_takes_what_meets_all_that_is_given(self, filled: VectorStore) -> None:
        filled.delete(ids=[])
        filled.delete(ids=["tea", "unknown"])
        filled.delete(ids=["refund"], filter="kind == 'faq'")
        assert _found(filled) == ["refund", "ship"]
        filled.delete(filter="kind == 'faq'")
        assert _found(filled) == ["refund"]

    def test_delete_with_no_condition_is_refused(self, filled: VectorStore) -> None:
        with pytest.raises(ValueError):
            filled.delete()
        assert len(_found(filled)) == 3


class ChatMemoryRepositoryContract:
    @pytest.fixture
    def repository(self) -> ChatMemoryRepository:
        _missing("repository", ChatMemoryRepository)

    def test_an_unknown_conversation_is_empty(self, repository: ChatMemoryRepository) -> None:
        repository.append("c", [])
        repository.delete("c")
        assert (repository.load("c"), repository.conversation_ids()) == ([], [])

    def test_every_part_of_a_message_comes_back(self, repository: ChatMemoryRepository) -> None:
        media = [Media(mime_type="image/png", data=bytes(range(256))), Media(url="file:///a.png")]
        calls = [
            ToolCall(id="1", name="find", arguments={"q": _AWKWARD, "n": [1, 2.5, None]}),
            ToolCall(id="2", name="find", unparsed="{broken"),
        ]
        messages = [
            Message.system(""),
            Message.user(_AWKWARD + "\x00", media=media, metadata={"a": {"b": [True]}}),
            Message.assistant("", calls),
            *(Message.tool(call.id, "found") for call in calls),
        ]
        repository.append("c", messages)
        assert repository.load("c") == messages

    def test_turns_keep_their_order_and_repeats(self, repository: ChatMemoryRepository) -> None:
        turns = [_turn(number % 4) for number in range(12)]
        for turn in turns:
            repository.append("c", turn)
        repository.load("c").clear()
        assert repository.load("c") == [message for turn in turns for message in turn]

    def test_similar_ids_stay_apart(self, repository: ChatMemoryRepository) -> None:
        for key in _IDS:
            repository.append(key, _turn(key))
        repository.delete("a%")
        assert sorted(repository.conversation_ids()) == sorted(set(_IDS) - {"a%"})
        assert all(repository.load(key) == _turn(key) for key in _IDS if key != "a%")

    def test_update_replaces_the_messages(self, repository: ChatMemoryRepository) -> None:
        repository.append("c", _turn(1) + _turn(2))
        repository.update("c", lambda stored: [Message.system("summary"), *stored[2:]])
        repository.append("c", _turn(3))
        assert repository.load("c") == [Message.system("summary"), *_turn(2), *_turn(3)]

    def test_an_update_that_fails_changes_nothing(self, repository: ChatMemoryRepository) -> None:
        repository.append("c", _turn(1))
        with pytest.raises(ZeroDivisionError):
            repository.update("c", lambda stored: [stored.pop(), stored[1 // 0]])
        assert repository.load("c") == _turn(1)

    def test_writers_at_once_lose_no_turn(self, repository: ChatMemoryRepository) -> None:
        def write(number: int) -> None:
            if number % 2:
                repository.append("c", _turn(number))
            else:
                repository.update("c", lambda stored: stored + _turn(number))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, range(40)))
        stored = repository.load("c")
        assert len(stored) == 80
        assert set(zip(stored[::2], stored[1::2], strict=True)) == {
            tuple(_turn(n)) for n in range(40)
        }


def _totals(times: int) -> UsageTotals:
    return UsageTotals(prompt_tokens=10 * times, completion_tokens=2 * times, requests=times)


class UsageStoreContract:
    @pytest.fixture
    def store(self) -> UsageStore:
        _missing("store", UsageStore)

    def test_an_unknown_user_has_spent_nothing(self, store: UsageStore) -> None:
        assert store.daily("u") == store.monthly("u") == UsageTotals()

    @pytest.mark.usefixtures("fake_clock")
    def test_record_counts_one_request_today(self, store: UsageStore) -> None:
        store.record("u", Usage(prompt_tokens=10, completion_tokens=2), "c")
        store.record("u", Usage(prompt_tokens=10, completion_tokens=2))
        assert store.daily("u") == _totals(2)

    def test_days_add_up_to_months(self, store: UsageStore) -> None:
        for day in (date(2025, 12, 31), date(2026, 1, 1), _DAY, _DAY, date(2026, 2, 1)):
            store.add("u", "c", day, _totals(1))
        assert store.daily("u", _DAY) == _totals(2)
        assert store.monthly("u", date(2026, 1, 15)) == _totals(3)

    def test_users_and_conversations_stay_apart(self, store: UsageStore) -> None:
        for number, key in enumerate(_IDS, 1):
            store.add(key, "c", _DAY, _totals(number))
            store.add("u", key, _DAY, _totals(number))
        for number, key in enumerate(_IDS, 1):
            assert store.daily(key, _DAY) == _totals(number)
            assert store.monthly("u", _DAY, conversation_id=key) == _totals(number)

    def test_counts_go_past_32_bits(self, store: UsageStore) -> None:
        store.add("u", "c", _DAY, _totals(2**32))
        assert store.daily("u", _DAY) == _totals(2**32)

    def test_writers_at_once_lose_no_count(self, store: UsageStore) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: store.add("u", "c", _DAY, _totals(1)), range(40)))
        assert store.daily("u", _DAY) == _totals(40)
