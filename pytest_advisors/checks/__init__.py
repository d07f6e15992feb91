"""Checks on orders, streams, windows and chains. Private: import from pytest_advisors."""
