"""Spans, traces, listeners and drawing. Private: import from pytest_advisors."""
