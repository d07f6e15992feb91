"""Values, interfaces, the engine and its trace. Private: import from pytest_advisors."""
