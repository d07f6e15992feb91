"""Test suites for your own stores. Every store in this package passes them.

Subclass one under a name that starts with Test, and give it the fixture that it asks for.
"""

from pytest_advisors.contracts._repository import ChatMemoryRepositoryContract
from pytest_advisors.contracts._usage_store import UsageStoreContract
from pytest_advisors.contracts._vector_store import VectorStoreContract

__all__ = ["ChatMemoryRepositoryContract", "UsageStoreContract", "VectorStoreContract"]
