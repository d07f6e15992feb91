"""Keeps conversations apart. Private: import from pytest_advisors."""
