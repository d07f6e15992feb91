"""The reference advisors, one a file. Private: import from pytest_advisors."""
