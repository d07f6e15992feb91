"""Reads script files and document sets. Private: import from pytest_advisors."""
