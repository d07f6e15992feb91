"""Running tools for a model. Private: import from pytest_advisors."""
