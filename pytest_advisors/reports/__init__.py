"""Coverage and the HTML page. Private: import from pytest_advisors."""
