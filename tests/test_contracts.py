import pytest

import pytest_advisors as pa
from pytest_advisors import contracts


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
            def add(self, user_id, *rest):
                super().add(user_id.lower(), *rest)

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
    assert result.parseoutcomes()["failed"] == 3
    result.stdout.fnmatch_lines_random(
        [
            "FAILED *test_a_filter_applies_before_top_k*",
            "FAILED *test_every_part_of_a_message*",
            "FAILED *test_users_and_conversations_stay_apart*",
            "Give your subclass a fixture `store`: an empty UsageStore.",
        ]
    )
