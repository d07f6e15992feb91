"""Token usage stores. Private: import from pytest_advisors."""
