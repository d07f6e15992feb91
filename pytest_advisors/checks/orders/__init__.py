"""Explores the orders of a chain. Private: import from pytest_advisors."""
