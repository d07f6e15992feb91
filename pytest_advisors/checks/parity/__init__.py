"""Compares the four modes. Private: import from pytest_advisors."""
