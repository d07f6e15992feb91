"""The contract of a vector store."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from pytest_advisors.contracts._samples import AWKWARD, IDS, LIKE_DATA, UNUSUAL, VALUES
from pytest_advisors.contracts._shared import forks, in_forked_workers, long_ids_taken, missing
from pytest_advisors.retrieval._filter import ORDERINGS, Constant, Filter, kind_of
from pytest_advisors.retrieval._vector_store import VectorStore
from pytest_advisors.values._documents import Document

DOCUMENTS = (
    Document(
        text="refund within five days", id="refund", metadata={"kind": "policy", "year": 2020}
    ),
    Document(text="shipping takes two days", id="ship", metadata={"kind": "faq", "year": 2024.5}),
    Document(text="green tea leaves", id="tea", metadata={"kind": AWKWARD, "on sale": True}),
)
_NEIGHBOURS = (
    *((False, True), (0, 1), (-1, 1), (0.25, 0.75), (1_767_225_601, 1_767_225_602)),
    *(("", "a"), ("a_c", "abc"), ("a%", "ab"), ("a*", "ab"), ("e", "\xe9")),
    *(("a", "a "), ("a", "a b"), ("a", "a,b")),
)
"""Values that a careless filter takes for each other, or for no value."""
_each_filter = pytest.mark.parametrize(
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
        ("year NIN [1, 2020]", ["ship"]),
        ("NOT (kind == 'faq' AND year > 0)", ["refund", "tea"]),
        ("NOT year >= 2021", ["refund", "tea"]),
        ("year IS NULL", ["tea"]),
        ("NOT (NOT kind == 'faq')", ["ship"]),
        ("'on sale' IS NOT NULL AND 'on sale' == true", ["tea"]),
        ("year == '2020' OR 'on sale' == 1 OR kind > 0", []),
        (Filter.eq("kind", AWKWARD), ["tea"]),
        (Filter.eq("' OR '1'='1", "' OR '1'='1"), []),
    ],
    ids=lambda value: ascii(str(value)),
)


def _found(store: VectorStore, condition: Filter | str | None = None) -> list[str]:
    return sorted(hit.id for hit in store.search("days", top_k=100, filter=condition))


def _conditions_on(key: str, values: Iterable[Constant]) -> Iterator[Filter]:
    yield from (Filter.Comparison(key, operator) for operator in ("IS NULL", "IS NOT NULL"))
    for value in values:
        orderings = ORDERINGS if kind_of(value) == "number" else ()
        yield from (Filter.Comparison(key, each, value) for each in ("==", "!=", *orderings))
        yield from (Filter.Comparison(key, each, (value,)) for each in ("IN", "NIN"))


class VectorStoreContract:
    """What a `VectorStore` must do. Give your subclass a fixture `store`."""

    @pytest.fixture
    def store(self) -> VectorStore:
        """Yours, and empty."""
        missing("store", VectorStore)

    @pytest.fixture
    def filled(self, store: VectorStore) -> VectorStore:
        """Your `store`, with three documents."""
        store.add(DOCUMENTS)
        return store

    def test_an_empty_store_finds_nothing(self, store: VectorStore) -> None:
        """Adding no documents is allowed, and a search then gives an empty list."""
        store.add([])
        assert store.search("refund") == []

    def test_the_best_hit_comes_first_and_whole(self, filled: VectorStore) -> None:
        """Hits come back as stored, sorted by a score from 0 to 1."""
        hits = filled.search("green tea leaves")
        assert hits[0].model_copy(update={"score": None}) == DOCUMENTS[2]
        scores = [hit.score for hit in hits if hit.score is not None and 0 <= hit.score <= 1]
        assert len(scores) == len(hits)
        assert scores == sorted(scores, reverse=True)
        long = Document("coffee " * 300, "long", VALUES)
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
        for each in DOCUMENTS:
            hits = filled.search(each.text, top_k=2, filter=condition)
            assert (len(hits), hits[0].id) == (2, each.id)
            assert all(hit.score is not None for hit in hits)
        filled.add([DOCUMENTS[2].model_copy(update={"id": "copy"})])
        assert len(filled.search(DOCUMENTS[2].text, top_k=1, threshold=0.99, filter=condition)) == 1

    def test_a_known_id_is_replaced(self, filled: VectorStore) -> None:
        """Adding an id again replaces both its text and its metadata."""
        filled.add([Document(text=AWKWARD, id="tea")])
        assert _found(filled) == ["refund", "ship", "tea"]
        assert [(h.text, h.metadata) for h in filled.search(AWKWARD, top_k=1)] == [(AWKWARD, {})]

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
        store.add(Document("refund", key) for key in IDS)
        for place, key in enumerate(IDS):
            assert _found(store) == sorted(IDS[place:])
            store.delete(ids=iter([key]))

    def test_a_long_id_is_kept_whole_or_refused(self, store: VectorStore) -> None:
        """An id that is cut short would replace another's document."""
        taken = long_ids_taken(lambda key: store.add([Document("refund", key)]))
        assert _found(store) == taken

    @_each_filter
    def test_filter(self, filled: VectorStore, condition: Filter | str, ids: list[str]) -> None:
        """Each `condition` finds exactly the documents with those `ids`."""
        assert _found(filled, condition) == ids

    @_each_filter
    def test_delete_by_filter(
        self, filled: VectorStore, condition: Filter | str, ids: list[str]
    ) -> None:
        """Each `condition` deletes exactly the documents with those `ids`."""
        filled.delete(filter=condition)
        assert _found(filled) == sorted(each.id for each in DOCUMENTS if each.id not in ids)

    @pytest.mark.parametrize("values", _NEIGHBOURS, ids=ascii)
    def test_a_filter_tells_close_values_apart(
        self, store: VectorStore, values: tuple[Constant, Constant]
    ) -> None:
        """Each of the `values` is itself, even `False`, `0` or `""`, to search and to delete."""
        documents = [Document("refund", str(n), {"mark": each}) for n, each in enumerate(values)]
        store.add(documents)
        for condition in _conditions_on("mark", values):
            ids = [each.id for each in documents if condition.matches(each.metadata)]
            assert _found(store, condition) == ids, f"{condition}, where 0 and 1 hold {values}"
        store.delete(filter=Filter.eq("mark", values[0]))
        assert _found(store) == ["1"]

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
        texts = (UNUSUAL, "a\x00", "a\ud800", "a\ufffd", "a\uffff0000", "a")
        documents = [Document(text, text, {"owner": text}) for text in texts]
        store.add(documents)
        for each in documents:
            hits = store.search(UNUSUAL, filter=Filter.eq("owner", each.text))
            assert [hit.model_copy(update={"score": None}) for hit in hits] == [each]
        store.delete(ids=texts[1:])
        assert _found(store) == [UNUSUAL]

    def test_text_that_looks_like_data_stays_text(self, store: VectorStore) -> None:
        """A tenant called "1001" is no number, in a hit or in a filter."""
        documents = [Document(text, str(n), {"owner": text}) for n, text in enumerate(LIKE_DATA)]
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

    @forks
    def test_forked_workers_get_their_own_hits(self, filled: VectorStore) -> None:
        """Processes that inherit the store do not get each other's results."""

        def work(name: str) -> None:
            kind, key = ("faq", "ship") if name == "a" else ("policy", "refund")
            assert all(_found(filled, Filter.eq("kind", kind)) == [key] for _ in range(20))

        in_forked_workers(work)
        assert len(_found(filled)) == 3

    def test_delete_takes_what_meets_all_that_is_given(self, filled: VectorStore) -> None:
        """With ids and a filter, a document must meet both. Unknown ids are ignored."""
        filled.delete(ids=[])
        filled.delete(ids=[], filter="kind == 'policy'")
        filled.delete(ids=["unknown", "tea", "gone"])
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

    def test_a_deleted_document_can_be_added_again(self, filled: VectorStore) -> None:
        """To index a source anew, an application deletes it and adds the same documents."""
        filled.delete(ids=["refund"])
        filled.delete(filter="kind == 'faq'")
        filled.add(DOCUMENTS)
        assert _found(filled) == ["refund", "ship", "tea"]

    def test_delete_with_no_condition_is_refused(self, filled: VectorStore) -> None:
        """It raises ValueError, and deletes nothing."""
        with pytest.raises(ValueError):
            filled.delete()
        assert len(_found(filled)) == 3
