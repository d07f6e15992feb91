"""Test suites for your own stores. Every store in this package passes them.

Subclass one under a name that starts with Test, and give it the fixture that it asks for.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import date
from typing import NoReturn

import pytest

from pytest_advisors.memory._repository import ChatMemoryRepository
from pytest_advisors.retrieval._filter import Filter
from pytest_advisors.retrieval._vector_store import VectorStore
from pytest_advisors.usage._store import UsageStore, UsageTotals
from pytest_advisors.values._documents import Document
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._parts import Media, Opaque, Reasoning, ToolCall

__all__ = ["ChatMemoryRepositoryContract", "UsageStoreContract", "VectorStoreContract"]

_AWKWARD = 'it\'s "{a}" \\ %_*; -- 退款 🙂\r\n '
_UNUSUAL = "NUL \x00, half an emoji \ud83d, a noncharacter \uffff0000"
_UNTIDY = "\n<b>a & b</b> &lt; C:\\new\t'' %41, \xe9 e\u0301 \ufb01 \uff12  "
"""Escaping, decoding, normalising or stripping changes it."""
_FALSY: dict[str, object] = {
    "none": None,
    "zero": 0,
    "empty": "",
    "isPaid": False,
    "cc": [],
    "filters": {},
}
_LIKE_DATA = ("1.10", "1001", "007", "true", "null", '"a"', '{"ok":  true}', "2026-01-31", _UNTIDY)
_VALUES = {
    **{f"text{place}": text for place, text in enumerate(_LIKE_DATA)},
    "page": 0,
    "public": False,
    "note": "",
    "url": "/page" * 60,
    "rate": -0.123456789,
    "createdAt": 1_767_225_601,  # A 32-bit float holds neither.
}
"""For every field that holds a mapping."""
_BIG = 2**53 + 1  # An id that a float would round.
_DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_UUID = "123e4567-e89b-12d3-a456-426614174000"
_IDS = (
    *("a", "A", "a ", "a:b", "a/b", "a_b", "a%2Fb", "a%", "a*", "_", "1", "01", "10"),
    *("b/b", "b:b", "a.b", "a-b"),
    *("' OR '1'='1", "会话", "对话"),
)
_LONG_IDS = (f"{_UUID}/{_UUID}/1", f"{_UUID}/{_UUID}/2")
_DOCUMENTS = (
    Document(
        text="refund within five days", id="refund", metadata={"kind": "policy", "year": 2020}
    ),
    Document(text="shipping takes two days", id="ship", metadata={"kind": "faq", "year": 2024.5}),
    Document(text="green tea leaves", id="tea", metadata={"kind": _AWKWARD, "on sale": True}),
)
_DAY = date(2026, 1, 31)
# How long a second writer gets to slip in. A store that locks makes it wait for all of that.
_RACE_SECONDS = 0.2


def _missing(fixture: str, kind: type) -> NoReturn:
    pytest.fail(
        f"Give your subclass a fixture `{fixture}`: an empty {kind.__name__}.", pytrace=False
    )


def _turn(label: object) -> list[Message]:
    return [Message.user(f"question {label}"), Message.assistant(f"answer {label}")]


def _taken(write: Callable[[str], object]) -> list[str]:
    """The long ids that the store does not refuse, in whatever way it has."""
    taken = []
    for key in _LONG_IDS:
        with suppress(Exception):
            write(key)
            taken.append(key)
    return taken


def _found(store: VectorStore, condition: Filter | str | None = None) -> list[str]:
    return sorted(hit.id for hit in store.search("days", top_k=100, filter=condition))


def _at_once(work: Callable[[int], object], times: int) -> None:
    """Left to itself, Python would let each thread finish so short a job undisturbed."""
    interval, tracer = sys.getswitchinterval(), threading.gettrace()
    # On Python 3.11, a thread dies if it starts coverage's tracer while another is doing so.
    threading.settrace(None)
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(times)))
    finally:
        sys.setswitchinterval(interval)
        threading.settrace(tracer)


def _in_forked_workers(work: Callable[[str], None]) -> None:
    """As a server does that loads the application, then forks. Each worker gets its own name."""
    if not hasattr(os, "fork"):
        pytest.skip("This system does not fork.")
    workers = [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in "ab"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(30)
        worker.kill()
    if any(worker.exitcode != 0 for worker in workers):
        pytest.fail(
            "A forked worker failed or hung. If workers share their parent's connection, they get "
            "each other's data: connect anew when os.getpid() has changed.",
            pytrace=False,
        )


_forks = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


class VectorStoreContract:
    """What a `VectorStore` must do. Give your subclass a fixture `store`."""

    @pytest.fixture
    def store(self) -> VectorStore:
        """Yours, and empty."""
        _missing("store", VectorStore)

    @pytest.fixture
    def filled(self, store: VectorStore) -> VectorStore:
        """Your `store`, with three documents."""
        store.add(_DOCUMENTS)
        return store

    def test_an_empty_store_finds_nothing(self, store: VectorStore) -> None:
        """Adding no documents is allowed, and a search then gives an empty list."""
        store.add([])
        assert store.search("refund") == []

    def test_the_best_hit_comes_first_and_whole(self, filled: VectorStore) -> None:
        """Hits come back as stored, sorted by a score from 0 to 1."""
        hits = filled.search("green tea leaves")
        assert hits[0].model_copy(update={"score": None}) == _DOCUMENTS[2]
        scores = [hit.score for hit in hits if hit.score is not None and 0 <= hit.score <= 1]
        assert len(scores) == len(hits)
        assert scores == sorted(scores, reverse=True)
        long = Document("coffee " * 300, "long", _VALUES)
        filled.add([long])
        assert filled.search(long.text)[0].model_copy(update={"score": None}) == long

    @pytest.mark.parametrize("key", ["id", "text"])
    def test_metadata_never_replaces_a_documents_own_field(
        self, store: VectorStore, key: str
    ) -> None:
        """A store may refuse such a `key`, or leave it out."""
        with suppress(Exception):
            store.add([Document("refund", "own", {key: "other"})])
        assert [(hit.id, hit.text) for hit in store.search("refund")] in ([], [("own", "refund")])

    def test_top_k_is_filled_unless_a_threshold_stops_it(self, filled: VectorStore) -> None:
        """Weak matches count too, unless they score below the threshold."""
        assert [len(filled.search("tea", top_k=k)) for k in (0, 2, 9)] == [0, 2, 3]
        for condition in (None, "kind IS NOT NULL"):
            assert len(filled.search("green tea leaves", filter=condition)) == 3
            hits = filled.search("green tea leaves", threshold=0.99, filter=condition)
            assert [hit.id for hit in hits] == ["tea"]
        assert filled.search("green tea leaves", threshold=0.99, filter="kind == 'faq'") == []

    def test_a_threshold_is_the_least_score(self, filled: VectorStore) -> None:
        """It is on the scale of the hits' own scores, and is no distance."""
        for query in ("refund within days", "green leaves", "two days"):
            scores = {hit.id: hit.score or 0 for hit in filled.search(query)}
            for threshold in (0.1, 0.2, 0.4, 0.6, 0.8, 0.9):
                found = {hit.id for hit in filled.search(query, threshold=threshold)}
                for key, score in scores.items():
                    assert (key in found) == (score > threshold) or abs(score - threshold) < 0.01

    @pytest.mark.parametrize("condition", [None, "kind IS NOT NULL"])
    def test_every_search_is_ranked_and_cut(
        self, filled: VectorStore, condition: str | None
    ) -> None:
        """With or without a `condition`, and with a threshold, the best `top_k` come scored."""
        for each in _DOCUMENTS:
            hits = filled.search(each.text, top_k=2, filter=condition)
            assert (len(hits), hits[0].id) == (2, each.id)
            assert all(hit.score is not None for hit in hits)
        filled.add([_DOCUMENTS[2].model_copy(update={"id": "copy"})])
        assert (
            len(filled.search(_DOCUMENTS[2].text, top_k=1, threshold=0.99, filter=condition)) == 1
        )

    def test_a_known_id_is_replaced(self, filled: VectorStore) -> None:
        """Adding an id again replaces both its text and its metadata."""
        filled.add([Document(text=_AWKWARD, id="tea")])
        assert _found(filled) == ["refund", "ship", "tea"]
        assert [(h.text, h.metadata) for h in filled.search(_AWKWARD, top_k=1)] == [(_AWKWARD, {})]

    def test_new_metadata_alone_counts_at_once(self, store: VectorStore) -> None:
        """A document may change its owner and keep its text. The same search then shows it."""
        for owner, ids in (("a", ["x"]), ("b", [])):
            store.add([Document("refund", "x", {"owner": owner})])
            assert _found(store, "owner == 'a'") == ids

    def test_a_replaced_document_is_found_by_its_new_text(self, store: VectorStore) -> None:
        """Its vector is replaced too. Within one `add`, the last document of an id counts."""
        store.add([Document("green tea leaves", "a")])
        store.add([Document("shipping takes two days", "a"), Document("refund in a week", "a")])
        hits = store.search("refund in a week", threshold=0.99)
        assert [hit.text for hit in hits] == ["refund in a week"]

    def test_an_id_alone_tells_documents_apart(self, store: VectorStore) -> None:
        """Equal texts are all kept, ids match exactly, and any iterable will do."""
        store.add(Document("refund", key) for key in _IDS)
        for place, key in enumerate(_IDS):
            assert _found(store) == sorted(_IDS[place:])
            store.delete(ids=iter([key]))

    def test_a_long_id_is_kept_whole_or_refused(self, store: VectorStore) -> None:
        """An id that is cut short would replace another's document."""
        taken = _taken(lambda key: store.add([Document("refund", key)]))
        assert _found(store) == taken

    @pytest.mark.parametrize(
        ("condition", "ids"),
        [
            ("kind == 'faq'", ["ship"]),
            ("kind == 'FAQ' OR kind == 'fa' OR kind == 'policy'", ["refund"]),
            ("kind IS NOT NULL AND year > 0 AND year < 2021", ["refund"]),
            ("year == 2020.0", ["refund"]),
            ("year != 2020", ["ship"]),
            ("year > 2020 OR year < 300", ["ship"]),
            ("year <= 2020 AND kind >= 'Z'", ["refund"]),
            ("year >= 2020 AND year < 2024.5", ["refund"]),
            ("year > 2020 AND year <= 2024.5", ["ship"]),
            ("kind == 'faq' AND kind == 'policy'", []),
            ("(kind == 'faq' OR kind == 'policy') AND year == 2020", ["refund"]),
            ("NOT (kind == 'faq' OR year == 2020)", ["tea"]),
            ("kind IN ['FAQ', 'fa', 'policy']", ["refund"]),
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
        """Each `condition` finds exactly the documents with those `ids`."""
        assert _found(filled, condition) == ids

    def test_an_empty_list_matches_nothing_or_is_refused(self, filled: VectorStore) -> None:
        """If it counted as no condition, a user in no group would see or delete every document."""
        found, nothing = [], Filter.one_of("kind", [])
        with suppress(Exception):
            found = _found(filled, nothing)
        with suppress(Exception):
            filled.delete(filter=nothing)
        assert (found, len(_found(filled))) == ([], 3)

    def test_a_filter_applies_before_top_k(self, filled: VectorStore) -> None:
        """Better matches that the filter rejects do not crowd out one that it accepts."""
        filled.add([Document(text=f"refund {n}", id=str(n)) for n in range(100)])
        assert [hit.id for hit in filled.search("refund", 1, filter="kind == 'faq'")] == ["ship"]

    def test_a_large_top_k_is_filled(self, store: VectorStore) -> None:
        """A search for 100 hits gets all that there are, up to 100, filtered or not."""
        store.add([Document(f"refund {n}", str(n), {"odd": n % 2}) for n in range(120)])
        assert [len(store.search("refund", 100, filter=f)) for f in (None, "odd == 1")] == [100, 60]

    def test_any_text_comes_back_and_can_be_filtered_by(self, store: VectorStore) -> None:
        """NUL and lone surrogates survive in texts, ids, metadata and filters."""
        texts = (_UNUSUAL, "a\x00", "a\ud800", "a\ufffd", "a\uffff0000", "a")
        documents = [Document(text, text, {"owner": text}) for text in texts]
        store.add(documents)
        for each in documents:
            hits = store.search(_UNUSUAL, filter=Filter.eq("owner", each.text))
            assert [hit.model_copy(update={"score": None}) for hit in hits] == [each]
        store.delete(ids=texts[1:])
        assert _found(store) == [_UNUSUAL]

    def test_text_that_looks_like_data_stays_text(self, store: VectorStore) -> None:
        """A tenant called "1001" is no number, in a hit or in a filter."""
        documents = [Document(text, str(n), {"owner": text}) for n, text in enumerate(_LIKE_DATA)]
        store.add(documents)
        for each in documents:
            hits = store.search(each.text, filter=Filter.eq("owner", each.text))
            assert [hit.model_copy(update={"score": None}) for hit in hits] == [each]

    def test_writers_at_once_may_name_the_same_documents(self, store: VectorStore) -> None:
        """Two threads can add the same ids in opposite orders."""
        documents = [Document(f"refund {n}", f"{n:02}") for n in range(100)]
        store.add(documents)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(store.add, [documents, documents[::-1]]))
        assert _found(store) == [each.id for each in documents]

    @_forks
    def test_forked_workers_get_their_own_hits(self, filled: VectorStore) -> None:
        """Processes that inherit the store do not get each other's results."""

        def work(name: str) -> None:
            kind, key = ("faq", "ship") if name == "a" else ("policy", "refund")
            assert all(_found(filled, Filter.eq("kind", kind)) == [key] for _ in range(20))

        _in_forked_workers(work)
        assert len(_found(filled)) == 3

    def test_delete_takes_what_meets_all_that_is_given(self, filled: VectorStore) -> None:
        """With ids and a filter, a document must meet both. Unknown ids are ignored."""
        filled.delete(ids=[])
        filled.delete(ids=[], filter="kind == 'policy'")
        filled.delete(ids=["tea", "unknown"])
        filled.delete(ids=["refund"], filter="kind == 'faq'")
        assert _found(filled) == ["refund", "ship"]
        filled.delete(filter="kind == 'faq'")
        assert _found(filled) == ["refund"]

    def test_delete_takes_every_match_and_counts_them(self, store: VectorStore) -> None:
        """It goes past one page of hits. A count, if it gives one, is of what it deleted."""
        store.add([Document(f"refund {n}", str(n), {"old": n > 0}) for n in range(120)])
        assert store.delete(ids=["1", "unknown"]) in (1, None)
        assert store.delete(filter=Filter.eq("old", True)) in (118, None)
        assert _found(store) == ["0"]
        store.add([Document("refund", str(n)) for n in range(120)])
        store.delete(ids=[str(n) for n in range(1, 120)])
        assert _found(store) == ["0"]

    def test_delete_with_no_condition_is_refused(self, filled: VectorStore) -> None:
        """It raises ValueError, and deletes nothing."""
        with pytest.raises(ValueError):
            filled.delete()
        assert len(_found(filled)) == 3


class ChatMemoryRepositoryContract:
    """What a `ChatMemoryRepository` must do. Give your subclass a fixture `repository`."""

    @pytest.fixture
    def repository(self) -> ChatMemoryRepository:
        """Yours, and empty."""
        _missing("repository", ChatMemoryRepository)

    def test_an_unknown_conversation_is_empty(self, repository: ChatMemoryRepository) -> None:
        """It loads as an empty list, can be deleted, and is not listed."""
        repository.append("c", [])
        repository.delete("c")
        assert (repository.load("c"), repository.conversation_ids()) == ([], [])

    def test_every_part_of_a_message_comes_back(self, repository: ChatMemoryRepository) -> None:
        """Text, media, metadata, tool calls and results load as they were stored."""
        media = [
            Media(mime_type="image/png", data=bytes(range(256))),
            Media(url="file:///A.png?v=B#c"),
        ]
        media.append(Media(url="file-1", mime_type="application/pdf", name="Terms"))
        media.append(Media(mime_type=_DOCX, data=b"PK\x05\x06\x00\x00"))
        calls = [
            ToolCall(id="1", name="find", arguments={"q": _AWKWARD, "n": [1, 2.5, None, _BIG]}),
            ToolCall(id="2", name="find", unparsed="{broken"),
            ToolCall(id="3", name="find"),
            ToolCall("call_Ab", "Find" * 16, {"where": {"tags": [{"name": "a"}]}}),
            ToolCall("0" * 40, "find", _FALSY),
        ]
        messages = [
            Message.system(""),
            Message.user(_AWKWARD + "\x00", media=media, metadata={"a": {"b": [True]}}),
            Message.assistant("", calls),
            Message.tool("1", "found"),
            Message.tool("2", "found"),
            Message.tool("3", ""),
            Message.tool("call_Ab", "found"),
            Message.tool("0" * 40, "found"),
        ]
        repository.append("c", messages)
        assert repository.load("c") == messages
        assert repository.load("c")[2].tool_calls[-1].arguments["isPaid"] is False

    def test_every_role_keeps_metadata_and_media(self, repository: ChatMemoryRepository) -> None:
        """A summary is a system message that only its metadata marks. Tools return images."""
        media, metadata = [Media(mime_type="image/png", data=b"\x89PNG")], {"a": "b", **_FALSY}
        messages = [
            Message(role="system", text="So far", metadata=metadata),
            Message.user("", media=media),
            Message.user("Draw it", media=media, metadata=metadata),
            Message.assistant("", [ToolCall(id="1", name="draw")]),
            Message(role="tool", text="Drawn", tool_call_id="1", media=media, metadata=metadata),
            Message(role="assistant", text="Here", media=media, metadata=metadata),
            Message(role="user", parts=[Opaque("provider", {"type": "search_result"}), "And?"]),
        ]
        repository.append("c", messages)
        assert repository.load("c") == messages
        assert repository.load("c")[0].metadata["isPaid"] is False

    def test_text_that_looks_like_data_stays_text(self, repository: ChatMemoryRepository) -> None:
        """Its spelling is kept in every field. Tool results and replies are often JSON or HTML."""
        for number, text in enumerate((*_LIKE_DATA, "[]")):
            block, call = Opaque("provider", _VALUES), ToolCall("1", "find", _VALUES)
            messages = [
                Message.system(text),
                Message.user(text, metadata=_VALUES),
                Message(role="assistant", parts=[Reasoning(text), block, text, call]),
                Message.tool("1", text),
                Message.assistant(text),
            ]
            repository.append(str(number), messages)
            assert repository.load(str(number)) == messages

    def test_reasoning_and_the_order_of_parts_come_back(
        self, repository: ChatMemoryRepository
    ) -> None:
        """Reasoning, providers' own blocks and error flags survive, in their order."""
        signature = Opaque("provider", {"signature": _AWKWARD, "n": [1, None]})
        call, chart = ToolCall("1", "find", {"q": _UNUSUAL}), Media(data=b"\xff", name="chart.png")
        messages = [
            Message.user(_UNUSUAL, media=[chart], metadata={"title": _UNUSUAL}),
            Message(role="assistant", parts=[Reasoning("Hm"), signature, "a", call, _UNUSUAL]),
            Message.tool("1", "down", is_error=True),
            Message(role="assistant", reasoning=_UNUSUAL, text="Sorry."),
            Message(role="assistant", parts=[Reasoning("A"), signature, Reasoning("B"), signature]),
            Message(role="assistant", parts=[signature, "See", Opaque("provider", {"cites": 1})]),
        ]
        repository.append("c", messages)
        repository.update("c", list)
        assert repository.load("c") == messages

    def test_a_turn_is_stored_whole_or_not_at_all(self, repository: ChatMemoryRepository) -> None:
        """A message that cannot be stored leaves no half of its turn behind."""
        repository.append("c", expected := _turn(1))
        new = [*_turn(2), Message.user("x", metadata={"not JSON": 1j})]
        with suppress(Exception):
            repository.append("c", new)
            expected = expected + new
        with suppress(Exception):
            repository.update("c", lambda stored: stored + new)
            expected = expected + new
        assert repository.load("c") == expected

    @_forks
    def test_forked_workers_get_their_own_conversations(
        self, repository: ChatMemoryRepository
    ) -> None:
        """Processes that inherit the repository do not get each other's results."""

        def work(name: str) -> None:
            repository.append(name, _turn(name))
            assert all(repository.load(name) == _turn(name) for _ in range(20))

        repository.append("parent", _turn(1))
        _in_forked_workers(work)
        assert repository.load("parent") == _turn(1)

    def test_turns_keep_their_order_and_repeats(self, repository: ChatMemoryRepository) -> None:
        """Equal turns are all kept, and changing a list afterwards changes nothing stored."""
        turns = [_turn(number // 2 % 3) for number in range(12)] + [[Message.user("yes")] * 2] * 2
        for turn in turns:
            repository.append("c", given := list(turn))
            given.clear()
        repository.load("c").clear()
        assert repository.load("c") == [message for turn in turns for message in turn]

    def test_no_message_is_moved_or_merged(self, repository: ChatMemoryRepository) -> None:
        """A system message may come late, and some providers use a call's id in every turn."""
        tool_round = [Message.assistant("", [ToolCall("1", "find")]), Message.tool("1", "Found")]
        turns = [[Message.user("Find it"), *tool_round], [Message.system("Be brief."), *tool_round]]
        for turn in turns:
            repository.append("c", turn)
        assert repository.load("c") == [*turns[0], *turns[1]]

    def test_similar_ids_stay_apart(self, repository: ChatMemoryRepository) -> None:
        """Ids match exactly, never as patterns."""
        for key in _IDS:
            repository.append(key, _turn(key))
        for key in _IDS:
            texts = [each.text for each in repository.load(key)]
            assert texts == [each.text for each in _turn(key)], (
                f"The conversation {key!r} holds {texts}. Make the store's key from the whole id. "
                "For a file's name, use a digest of it."
            )
        repository.delete("a%")
        assert sorted(repository.conversation_ids()) == sorted(set(_IDS) - {"a%"})
        assert all(repository.load(key) == _turn(key) for key in _IDS if key != "a%")

    def test_a_long_id_is_kept_whole_or_refused(self, repository: ChatMemoryRepository) -> None:
        """Ids that are cut short would share a conversation."""
        taken = _taken(lambda key: repository.append(key, _turn(key)))
        assert sorted(repository.conversation_ids()) == taken
        assert all(repository.load(key) == _turn(key) for key in taken)

    def test_delete_takes_just_that_conversation(self, repository: ChatMemoryRepository) -> None:
        """Ids that start or end alike stay, and a deleted conversation starts afresh."""
        for key in _IDS:
            repository.append(key, _turn(key))
        for place, key in enumerate(_IDS, 1):
            assert repository.load(key) == _turn(key)
            repository.delete(key)
            assert repository.load(key) == []
            assert sorted(repository.conversation_ids()) == sorted(_IDS[place:])
        repository.append("a", _turn("again"))
        assert repository.load("a") == _turn("again")

    def test_update_can_start_and_empty_just_that_conversation(
        self, repository: ChatMemoryRepository
    ) -> None:
        """A conversation is listed only while it has messages."""
        repository.append("c10", _turn(10))
        repository.update("c1", lambda stored: stored + _turn(1))
        assert sorted(repository.conversation_ids()) == ["c1", "c10"]
        repository.update("c1", lambda stored: [])
        assert (repository.load("c1"), repository.conversation_ids()) == ([], ["c10"])
        assert repository.load("c10") == _turn(10)

    def test_nothing_long_is_cut_short(self, repository: ChatMemoryRepository) -> None:
        """Not a text, a conversation or the list of ids. Only the oldest messages may go."""
        messages = [each for label in (*range(550), "x" * 70_000) for each in _turn(label)]
        repository.append("c", messages)
        stored = repository.load("c")
        assert len(stored) >= 80
        assert stored == messages[-len(stored) :]
        for number in range(110):
            repository.append(str(number), _turn(number))
        assert len(repository.conversation_ids()) == 111

    def test_no_other_field_is_cut_short(self, repository: ChatMemoryRepository) -> None:
        """Not a tool's arguments or result, reasoning, a signature or an address."""
        long = "x" * 2000
        thought, signature = Reasoning(long), Opaque("provider", {"signature": long})
        messages = [
            Message.user("Find it", media=[Media(url=f"file:///{long}.png")]),
            Message(
                role="assistant", parts=[thought, signature, ToolCall("1", "find", {"q": long})]
            ),
            Message.tool("1", long),
        ]
        repository.append("c", messages)
        assert repository.load("c") == messages

    def test_update_replaces_the_messages(self, repository: ChatMemoryRepository) -> None:
        """What the change returns is stored, and later turns follow it."""
        repository.append("c", _turn(1) + _turn(2))
        repository.update("c", lambda stored: [Message.system("summary"), *stored[2:]])
        repository.append("c", _turn(3))
        assert repository.load("c") == [Message.system("summary"), *_turn(2), *_turn(3)]
        repository.update("c", lambda stored: [*stored[:1], *stored[3:], *_turn(4)])  # As many.
        assert repository.load("c") == [Message.system("summary"), *_turn(3), *_turn(4)]

    @pytest.mark.parametrize("place", [0, 2, 3])
    @pytest.mark.parametrize("added", [0, 1])
    def test_update_may_change_any_old_message(
        self, repository: ChatMemoryRepository, place: int, added: int
    ) -> None:
        """The one at `place` changes in its metadata alone, whether or not a turn is `added`."""
        repository.append("c", messages := _turn(1) + _turn(2))
        new = messages + _turn(3) * added
        new[place] = new[place].model_copy(update={"metadata": {"edited": True}})
        repository.update("c", lambda stored: list(new))
        assert repository.load("c") == new, (
            "`update` did not store what its change returned. Skip only the messages that are "
            "equal to the stored ones: a longer list need not start with them."
        )

    def test_an_update_that_fails_changes_nothing(self, repository: ChatMemoryRepository) -> None:
        """The change's error propagates, and the old messages stay."""
        repository.append("c", _turn(1))
        with pytest.raises(ZeroDivisionError):
            repository.update("c", lambda stored: [stored.pop(), stored[1 // 0]])
        assert repository.load("c") == _turn(1)

    @pytest.mark.parametrize(
        ("write", "exists"),
        [("append", True), ("append", False), ("update", False), ("delete", True)],
    )
    def test_a_write_during_an_update_is_not_lost(
        self, repository: ChatMemoryRepository, write: str, exists: bool
    ) -> None:
        """Another thread's `write` must wait, or else the change must run again.

        That holds whether or not the conversation `exists` yet.
        """
        old, ours, theirs = _turn("old") * exists, _turn("ours"), _turn("theirs")
        writes: dict[str, Callable[[], None]] = {
            "append": lambda: repository.append("c", theirs),
            "update": lambda: repository.update("c", lambda stored: stored + theirs),
            "delete": lambda: repository.delete("c"),
        }
        started: list[Future[None]] = []

        def change(stored: list[Message]) -> list[Message]:
            if not started:
                started.append(pool.submit(writes[write]))
                wait(started, _RACE_SECONDS)
            return stored + ours

        repository.append("c", old)
        with ThreadPoolExecutor(1) as pool:
            repository.update("c", change)
        started[0].result()
        in_turn = [[], ours] if write == "delete" else [old + ours + theirs, old + theirs + ours]
        assert repository.load("c") in in_turn, (
            f"Another thread's {write} was lost while `update` ran its change. Hold one lock from "
            "the read to the write, or run the change again if the conversation has moved on."
        )

    def test_a_reader_never_sees_half_an_update(self, repository: ChatMemoryRepository) -> None:
        """While other threads replace the messages, `load` gives all the old or all the new."""

        def work(number: int) -> None:
            if number % 4 == 0:
                repository.update("c", lambda stored: _turn(number) * 3)
                return
            for _ in range(5):
                stored = repository.load("c")
                assert stored == (stored[:2] or _turn("old")) * 3, (
                    f"During an update, `load` gave {len(stored)} messages that were neither the "
                    "old ones nor the new. Delete and insert in one transaction."
                )

        repository.append("c", _turn("old") * 3)
        _at_once(work, 80)

    def test_writers_at_once_lose_no_turn(self, repository: ChatMemoryRepository) -> None:
        """Threads that append and update at once neither lose nor split a turn."""

        def write(number: int) -> None:
            if number % 2:
                repository.append("c", _turn(number))
            else:
                repository.update("c", lambda stored: stored + _turn(number))

        _at_once(write, 40)
        stored = repository.load("c")
        assert len(stored) == 80
        assert set(zip(stored[::2], stored[1::2], strict=True)) == {
            tuple(_turn(n)) for n in range(40)
        }


def _totals(times: int) -> UsageTotals:
    return UsageTotals(prompt_tokens=10 * times, completion_tokens=2 * times, requests=times)


class UsageStoreContract:
    """What a `UsageStore` must do. Give your subclass a fixture `store`."""

    @pytest.fixture
    def store(self) -> UsageStore:
        """Yours, and empty."""
        _missing("store", UsageStore)

    def test_an_unknown_user_has_spent_nothing(self, store: UsageStore) -> None:
        """The daily and monthly totals are zero."""
        assert store.daily("u") == store.monthly("u") == UsageTotals()

    @pytest.mark.usefixtures("fake_clock")
    def test_record_counts_one_request_today(self, store: UsageStore) -> None:
        """Each `record` adds one request to today, with or without a conversation or tokens."""
        store.record("u", Usage(prompt_tokens=10, completion_tokens=2), "c")
        store.record("u", Usage(prompt_tokens=10, completion_tokens=2))
        assert store.daily("u") == _totals(2)
        assert store.daily("u", conversation_id="c") == _totals(1)
        store.record("cached", Usage())
        assert store.daily("cached") == UsageTotals(requests=1)

    def test_a_total_that_was_read_goes_on_counting(self, store: UsageStore) -> None:
        """A quota reads before each write, so a cache must not keep the old total."""
        for times in range(3):
            for conversation in (None, "c"):
                assert store.daily("u", _DAY, conversation_id=conversation) == _totals(times)
                assert store.monthly("u", _DAY, conversation_id=conversation) == _totals(times)
            store.add("u", "c", _DAY, _totals(1))

    def test_days_add_up_to_months(self, store: UsageStore) -> None:
        """A month has its first and last days, and none of its neighbours'."""
        for day in (date(2025, 12, 31), date(2026, 1, 1), _DAY, _DAY, date(2026, 2, 1)):
            store.add("u", "c", day, _totals(1))
        assert store.daily("u", _DAY) == _totals(2)
        assert store.monthly("u", date(2026, 1, 15)) == _totals(3)

    def test_a_period_has_just_its_own_days(self, store: UsageStore) -> None:
        """It may cross a new year, and has nothing from other years or from the day after."""
        first, last = date(2025, 12, 31), date(2026, 1, 9)
        for day in (date(2025, 1, 9), first, last, date(2026, 1, 10), date(2026, 12, 31)):
            store.add("u", "c", day, _totals(1))
        for conversation in (None, "c"):
            assert store.daily("u", last, conversation_id=conversation) == _totals(1)
            assert store.monthly("u", last, conversation_id=conversation) == _totals(2)
            assert store.total("u", first, last, conversation) == _totals(2)
            assert store.total("u", first, date(2026, 12, 31), conversation) == _totals(4)

    def test_a_conversation_counts_for_its_own_user(self, store: UsageStore) -> None:
        """Two users may have one conversation id, and two ids do not run together."""
        pairs = [("a", "c"), ("b", "c"), ("a", "b:c"), ("a:b", "c")]
        for number, (user, conversation) in enumerate(pairs, 1):
            store.add(user, conversation, _DAY, _totals(number))
        for number, (user, conversation) in enumerate(pairs, 1):
            assert store.daily(user, _DAY, conversation_id=conversation) == _totals(number)

    def test_the_total_is_kept_as_given(self, store: UsageStore) -> None:
        """Some providers' total is more than the prompt and the completion."""
        totals = UsageTotals(prompt_tokens=10, completion_tokens=2, total_tokens=20, requests=1)
        store.add("u", "c", _DAY, totals)
        assert store.daily("u", _DAY) == totals

    def test_users_and_conversations_stay_apart(self, store: UsageStore) -> None:
        """Ids match exactly, never as patterns."""
        for number, key in enumerate(_IDS, 1):
            store.add(key, "c", _DAY, _totals(number))
            store.add("u", key, _DAY, _totals(number))
        for number, key in enumerate(_IDS, 1):
            assert store.daily(key, _DAY) == _totals(number)
            assert store.monthly("u", _DAY, conversation_id=key) == _totals(number)

    def test_a_long_id_is_kept_whole_or_refused(self, store: UsageStore) -> None:
        """Ids that are cut short would share a bill."""
        for key in _taken(lambda key: store.add(key, "c", _DAY, _totals(1))):
            assert store.daily(key, _DAY) == _totals(1)
        for key in _taken(lambda key: store.add("u", key, _DAY, _totals(1))):
            assert store.daily("u", _DAY, conversation_id=key) == _totals(1)

    def test_cached_and_reasoning_tokens_add_up(self, store: UsageStore) -> None:
        """Both are stored and summed like the other counts."""
        detailed = _totals(1) + Usage(cached_tokens=7, reasoning_tokens=1)
        for conversation, totals in (("c", _totals(1)), ("c", detailed), ("d", detailed)):
            store.add("u", conversation, _DAY, totals)
        assert store.daily("u", _DAY) == _totals(1) + detailed + detailed
        assert store.daily("u", _DAY, conversation_id="d") == detailed

    @_forks
    def test_forked_workers_get_their_own_counts(self, store: UsageStore) -> None:
        """Processes that inherit the store do not get each other's results."""

        def work(name: str) -> None:
            store.add(name, "c", _DAY, _totals(ord(name)))
            assert all(store.daily(name, _DAY) == _totals(ord(name)) for _ in range(20))

        store.add("parent", "c", _DAY, _totals(1))
        _in_forked_workers(work)
        assert store.daily("parent", _DAY) == _totals(1)

    def test_counts_go_past_32_bits(self, store: UsageStore) -> None:
        """Large counts neither overflow nor get rounded."""
        store.add("u", "c", _DAY, _totals(2**32))
        assert store.daily("u", _DAY) == _totals(2**32)

    def test_writers_at_once_lose_no_count(self, store: UsageStore) -> None:
        """Threads that add to one day at once are all counted."""
        _at_once(lambda _: store.add("u", "c", _DAY, _totals(1)), 200)
        assert store.daily("u", _DAY) == _totals(200)
