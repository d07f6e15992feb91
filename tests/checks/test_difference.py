import pytest

from pytest_advisors import Message
from pytest_advisors.checks._difference import contrast

LONG = "x" * 500


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (1, "1", ("", "1", "'1'")),
        ([1], [1, 2], ("[1]", "(absent)", "2")),
        ({"m": [Message.user("a")]}, {"m": [Message.user("b")]}, ("['m'][0].text", "'a'", "'b'")),
        (f"{LONG}a", f"{LONG}b", ("", f"'…{LONG[:40]}a'", f"'…{LONG[:40]}b'")),
        (f"a{LONG}", "b", ("", f"'a{LONG[:159]}…'", "'b'")),
        ({f"{LONG}a"}, {f"{LONG}b"}, ("", f"…{LONG[:40]}a'}}", f"…{LONG[:40]}b'}}")),
    ],
    ids=range(6),
)
def test_the_place_where_two_values_differ_is_shown(one, other, expected):
    assert contrast(one, other) == expected
