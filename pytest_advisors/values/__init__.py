"""Messages, requests, chunks, tools, documents and errors. Private: import from pytest_advisors."""
