"""Chat memories and repositories. Private: import from pytest_advisors."""
