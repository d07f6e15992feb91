"""`python -m pytest_advisors` is the `pytest-advisors` command."""

from pytest_advisors._command import main

if __name__ == "__main__":
    raise SystemExit(main())
