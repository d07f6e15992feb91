"""The providers' protocols, on plain JSON. Private: import from pytest_advisors."""
