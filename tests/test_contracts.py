import json
import os
import threading
import warnings
from contextlib import ExitStack, nullcontext
from functools import cache
from itertools import groupby

import pytest

import pytest_advisors as pa
from pytest_advisors import contracts
from pytest_advisors.contracts._vector_store import DOCUMENTS


class TestFakeVectorStore(contracts.VectorStoreContract):
    @pytest.fixture(params=[lambda store: store, pa.LoggedVectorStore], ids=["bare", "logged"])
    def store(self, request):
        return request.param(pa.FakeVectorStore())


class TestInMemoryRepository(contracts.ChatMemoryRepositoryContract):
    @pytest.fixture
    def repository(self):
        return pa.InMemoryChatMemoryRepository()


class TestInMemoryUsageStore(contracts.UsageStoreContract):
    @pytest.fixture
    def store(self):
        return pa.InMemoryUsageStore()


def test_faulty_stores_fail_their_contracts(run):
    result = run("""
        import pytest
        import pytest_advisors as pa
        from pytest_advisors.contracts import *

        class FiltersLate(pa.FakeVectorStore):
            def search(self, query, top_k=4, threshold=0.0, filter=None):
                allowed = super().search(query, 999, threshold, filter)
                return [hit for hit in super().search(query, top_k, threshold) if hit in allowed]

        class TextOnly(pa.InMemoryChatMemoryRepository):
            def load(self, key):
                return [pa.Message(role=m.role, text=m.text) for m in super().load(key)]

        class Caseless(pa.InMemoryUsageStore):
            def add(self, user_id, conversation_id, day, totals):
                totals = totals.model_copy(update={"cached_tokens": 0})
                super().add(user_id.lower(), conversation_id, day, totals)

        class TestStore(VectorStoreContract):
            @pytest.fixture
            def store(self): return FiltersLate()

        class TestRepository(ChatMemoryRepositoryContract):
            @pytest.fixture
            def repository(self): return TextOnly()

        class TestUsage(UsageStoreContract):
            @pytest.fixture
            def store(self): return Caseless()

        class TestForgotten(UsageStoreContract, ChatMemoryRepositoryContract, VectorStoreContract):
            pass
    """)
    assert result.parseoutcomes()["failed"] == 18
    result.stdout.fnmatch_lines_random(
        [
            "FAILED *test_a_filter_applies_before_top_k*",
            "FAILED *test_every_role_keeps_metadata_and_media*",
            "FAILED *test_every_part_of_a_message*",
            "FAILED *test_a_large_top_k_is_filled*",
            "FAILED *test_any_text_comes_back*",
            "FAILED *test_reasoning_and_the_order*",
            "FAILED *test_a_turn_is_stored_whole*",
            "FAILED *test_update_may_change_any_old_message*",
            "FAILED *test_no_message_is_moved_or_merged*",
            "FAILED *test_no_other_field_is_cut_short*",
            "FAILED *test_cached_and_reasoning*",
            "FAILED *test_users_and_conversations_stay_apart*",
            "Give your subclass a fixture `store`: an empty UsageStore.",
        ]
    )


class CutsIds(pa.InMemoryUsageStore):
    def add(self, user_id, *rest):
        super().add(user_id[:36], *rest)

    def daily(self, user_id, *rest, **more):
        return super().daily(user_id[:36], *rest, **more)


class AsciiIds(pa.InMemoryUsageStore):
    def add(self, user_id, *rest):
        super().add(user_id.encode("ascii", "replace").decode(), *rest)

    def total(self, user_id, *rest, **more):
        return super().total(user_id.encode("ascii", "replace").decode(), *rest, **more)


def test_a_store_that_keeps_only_ascii_ids_apart_fails_its_contract():
    with pytest.raises(AssertionError):
        contracts.UsageStoreContract().test_users_and_conversations_stay_apart(AsciiIds())


class OneConditionForAKey(pa.FakeVectorStore):
    def search(self, query, top_k=4, threshold=0.0, filter=None):
        parsed = pa.Filter.parse(filter) if isinstance(filter, str) else filter
        if isinstance(parsed, pa.Filter.And):
            kept = tuple({getattr(each, "key", each): each for each in parsed.operands}.values())
            parsed = pa.Filter.And(kept) if kept[1:] else kept[0]
        return super().search(query, top_k, threshold, parsed)


def test_a_store_that_keeps_one_condition_for_a_key_fails_its_contract():
    test = contracts.VectorStoreContract().test_filter
    store = OneConditionForAKey(DOCUMENTS)
    with pytest.raises(AssertionError):  # noqa: PT012
        for case in test.pytestmark[0].args[1]:
            test(store, *case)


def test_a_repository_that_drops_empty_results_fails_its_contract():
    class Tidy(pa.InMemoryChatMemoryRepository):
        def load(self, conversation_id):
            return [
                each for each in super().load(conversation_id) if each.text or each.role != "tool"
            ]

    with pytest.raises(AssertionError):
        contracts.ChatMemoryRepositoryContract().test_every_part_of_a_message_comes_back(Tidy())


def test_a_repository_that_drops_a_repeated_result_fails_its_contract():
    class Tidy(pa.InMemoryChatMemoryRepository):
        def load(self, conversation_id):
            runs = groupby(super().load(conversation_id), lambda each: (each.role, each.text))
            return [next(run) for _, run in runs]

    with pytest.raises(AssertionError):
        contracts.ChatMemoryRepositoryContract().test_every_part_of_a_message_comes_back(Tidy())


@pytest.mark.parametrize(
    ("role", "lost"),
    [
        *((role, {"metadata": {}}) for role in ("system", "assistant", "tool")),
        *((role, {"media": ()}) for role in ("assistant", "tool")),
    ],
)
def test_a_repository_that_keeps_less_for_one_role_fails_its_contract(role, lost):
    class Tidy(pa.InMemoryChatMemoryRepository):
        def load(self, conversation_id):
            stored = super().load(conversation_id)
            return [each.model_copy(update=lost) if each.role == role else each for each in stored]

    with pytest.raises(AssertionError):
        contracts.ChatMemoryRepositoryContract().test_every_role_keeps_metadata_and_media(Tidy())


class IgnoresNoIds(pa.FakeVectorStore):
    def delete(self, *, ids=None, filter=None):
        return super().delete(ids=(ids or None) if filter else ids, filter=filter)


def test_a_store_that_cuts_ids_or_takes_none_for_all_fails_its_contract():
    with pytest.raises(AssertionError):
        contracts.UsageStoreContract().test_a_long_id_is_kept_whole_or_refused(CutsIds())
    store = IgnoresNoIds(DOCUMENTS)
    with pytest.raises(AssertionError):
        contracts.VectorStoreContract().test_delete_takes_what_meets_all_that_is_given(store)


@pytest.mark.parametrize("refuses", [True, False])
def test_a_store_may_refuse_a_long_id_but_not_cut_it(refuses):
    def fitted(key):
        if refuses:
            raise ValueError("value too long for type character varying(64)")
        return key[:64]

    class Repository(pa.InMemoryChatMemoryRepository):
        def append(self, key, messages):
            super().append(fitted(key), messages)

    class Store(pa.FakeVectorStore):
        def add(self, documents):
            super().add([pa.Document(each.text, fitted(each.id)) for each in documents])

    cases = {
        contracts.ChatMemoryRepositoryContract: Repository,
        contracts.VectorStoreContract: Store,
    }
    for contract, store in cases.items():
        with nullcontext() if refuses else pytest.raises(AssertionError):
            contract().test_a_long_id_is_kept_whole_or_refused(store())


class Edits(pa.FakeVectorStore):
    def __init__(self, edit):
        self.edit = edit
        super().__init__(DOCUMENTS)

    def add(self, documents):
        super().add([each.model_copy(update=self.edit(each)) for each in documents])


class FiltersOrCuts(pa.FakeVectorStore):
    def search(self, query, top_k=4, threshold=0.0, filter=None):
        return super().search(query, top_k, threshold, None if threshold else filter)


def test_a_store_that_drops_the_filter_for_a_threshold_fails_its_contract():
    store = FiltersOrCuts(DOCUMENTS)
    with pytest.raises(AssertionError):
        contracts.VectorStoreContract().test_top_k_is_filled_unless_a_threshold_stops_it(store)


class ComparesLengths(pa.InMemoryChatMemoryRepository):
    def update(self, key, change):
        super().update(key, lambda old: old if len(change(list(old))) == len(old) else change(old))


class SkipsFreeRequests(pa.InMemoryUsageStore):
    def add(self, user_id, conversation_id, day, totals):
        if totals.total_tokens:
            super().add(user_id, conversation_id, day, totals)


WHOLE_HITS = contracts.VectorStoreContract().test_the_best_hit_comes_first_and_whole


@pytest.mark.parametrize(
    ("contract_test", "store"),
    [
        (WHOLE_HITS, Edits(lambda each: {"text": each.text[:255]})),
        (WHOLE_HITS, Edits(lambda d: {"metadata": {k: v for k, v in d.metadata.items() if v}})),
        (
            contracts.ChatMemoryRepositoryContract().test_update_replaces_the_messages,
            ComparesLengths(),
        ),
        (contracts.UsageStoreContract().test_record_counts_one_request_today, SkipsFreeRequests()),
    ],
)
def test_a_store_that_loses_plain_data_fails_its_contract(contract_test, store):
    with pytest.raises(AssertionError):
        contract_test(store)


PARENT = os.getpid()


class SharedConversations(pa.InMemoryChatMemoryRepository):
    def load(self, conversation_id):
        return super().load(conversation_id if os.getpid() == PARENT else "parent")


class SharedHits(pa.FakeVectorStore):
    def search(self, query, top_k=4, threshold=0.0, filter=None):
        return super().search(query, top_k, threshold, filter if os.getpid() == PARENT else None)


class SharedCounts(pa.InMemoryUsageStore):
    def total(self, user_id, *others):
        return super().total(user_id if os.getpid() == PARENT else "parent", *others)


@pytest.mark.parametrize(
    ("contract_test", "make_store"),
    [
        (
            contracts.ChatMemoryRepositoryContract().test_forked_workers_get_their_own_conversations,
            SharedConversations,
        ),
        (
            contracts.VectorStoreContract().test_forked_workers_get_their_own_hits,
            lambda: SharedHits(DOCUMENTS),
        ),
        (contracts.UsageStoreContract().test_forked_workers_get_their_own_counts, SharedCounts),
    ],
    ids=["conversations", "hits", "counts"],
)
def test_a_store_that_does_not_survive_a_fork_fails_its_contract(contract_test, make_store):
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(pytest.fail.Exception, match="getpid"),
    ):
        contract_test(make_store())


def test_a_store_whose_writers_deadlock_fails_its_contract():
    rows = {f"{number:02}": threading.Lock() for number in range(100)}
    both_hold_a_row = threading.Barrier(2, timeout=10)

    class LocksInTheOrderGiven(pa.FakeVectorStore):
        def add(self, documents):
            with ExitStack() as transaction:
                for place, document in enumerate(documents):
                    if not rows[document.id].acquire(blocking=False):
                        raise pa.StoreError("deadlock detected")
                    transaction.callback(rows[document.id].release)
                    if place == 0 and self.documents:
                        both_hold_a_row.wait()
                super().add(documents)

    contract = contracts.VectorStoreContract()
    with pytest.raises(pa.StoreError, match="deadlock"):
        contract.test_writers_at_once_may_name_the_same_documents(LocksInTheOrderGiven())


def test_writers_at_once_start_no_tracer(monkeypatch):
    traced = []
    monkeypatch.setattr(threading, "_trace_hook", tracer := lambda *event: traced.append(event))
    TestInMemoryRepository().test_writers_at_once_lose_no_turn(pa.InMemoryChatMemoryRepository())
    assert (traced, threading.gettrace()) == ([], tracer)


class Translates(pa.FakeVectorStore):
    def __init__(self, translate):
        super().__init__(DOCUMENTS)
        self.translate = translate

    def search(self, query, top_k=4, threshold=0.0, filter=None):
        parsed = pa.Filter.parse(filter) if isinstance(filter, str) else filter
        return super().search(query, top_k, threshold, self.translate(parsed))


class DeletesAll(pa.FakeVectorStore):
    def delete(self, *, ids=None, filter=None):
        return super().delete(filter=filter if filter.value else "kind IS NOT NULL")


@pytest.mark.parametrize(
    "store",
    [
        Translates(lambda each: each if each and each.value else None),
        DeletesAll(DOCUMENTS),
    ],
)
def test_a_store_that_takes_an_empty_list_for_no_condition_fails_its_contract(store):
    with pytest.raises(AssertionError):
        contracts.VectorStoreContract().test_an_empty_list_matches_nothing_or_is_refused(store)


@pytest.mark.parametrize("kind", [pa.Filter.And, pa.Filter.Or])
def test_a_store_that_drops_a_third_condition_fails_its_contract(kind):
    store = Translates(lambda each: kind(each.operands[:2]) if isinstance(each, kind) else each)
    test = contracts.VectorStoreContract().test_filter
    cases = test.pytestmark[0].args[1]
    with pytest.raises(AssertionError):
        [test(store, condition, ids) for condition, ids in cases]


class SkipsKnownTexts(pa.FakeVectorStore):
    def add(self, documents):
        known = [hit.text for hit in self.search("any")]
        super().add([each for each in documents if each.text not in known])


class CachesSearches(pa.FakeVectorStore):
    def __init__(self):
        super().__init__()
        self.search = cache(self.search)


@pytest.mark.parametrize("store", [SkipsKnownTexts, CachesSearches])
def test_a_store_that_keeps_old_metadata_fails_its_contract(store):
    with pytest.raises(AssertionError):
        contracts.VectorStoreContract().test_new_metadata_alone_counts_at_once(store())


@pytest.mark.parametrize(
    "finish",
    [
        lambda hits, top_k: hits,
        lambda hits, top_k: sorted(hits, key=lambda hit: hit.id)[:top_k],
        lambda hits, top_k: [hit.model_copy(update={"score": None}) for hit in hits[:top_k]],
    ],
)
def test_a_store_that_slights_filtered_searches_fails_its_contract(finish):
    class Store(pa.FakeVectorStore):
        def search(self, query, top_k=4, threshold=0.0, filter=None):
            return finish(super().search(query, 99, threshold, filter), top_k)

    test = contracts.VectorStoreContract().test_every_search_is_ranked_and_cut
    with pytest.raises(AssertionError):
        test(Store(DOCUMENTS), "kind IS NOT NULL")


def test_a_repository_that_decodes_text_fails_its_contract():
    class Decodes(pa.InMemoryChatMemoryRepository):
        def load(self, key):
            stored = super().load(key)
            return [m.with_text(str(json.loads(m.text))) if "." in m.text else m for m in stored]

    test = contracts.ChatMemoryRepositoryContract().test_text_that_looks_like_data_stays_text
    with pytest.raises(AssertionError):
        test(Decodes())
