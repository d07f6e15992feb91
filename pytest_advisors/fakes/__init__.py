"""The scripted model and the other fakes. Private: import from pytest_advisors."""
