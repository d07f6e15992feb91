"""Retrievers and the stages of modular RAG. Private: import from pytest_advisors."""
