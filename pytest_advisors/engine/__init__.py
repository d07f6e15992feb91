"""Advisors, the chain, and the drivers of the four modes. Private: import from pytest_advisors."""
