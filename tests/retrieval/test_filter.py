import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_advisors import Filter, FilterError
from pytest_advisors.strategies import awkward_text

METADATA = {
    "a": 1,
    "s": "it's",
    "t": True,
    "x.y": 2.5,
    "where_from": "z",
    "two words": 0,
    "城": "北",
}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("a == 1.0", True),
        ("a == 1L && a >= 1. and a <= +1 AND a > .5 AND a < 2e0", True),
        ("a == true || t == 1 || a == '1' || s > 0", False),
        ("a != '1'", True),
        ("""s == "it's" and s == 'it\\'s'""", True),
        ("WHERE where_from == 'z'", True),
        ("x.y > -2 AND 'two words' == 0 AND 城 == '北'", True),
        ("a IN [3, 1] AND a NIN [2] AND a not in [4]", True),
        ("a NIN [1]", False),
        ("gone != 1 OR gone < 1 OR gone NIN [1] OR gone IS NOT NULL OR a IS NULL", False),
        ("gone IS NULL AND NOT gone == 1 AND a is not null", True),
        ("NOT a == 1 AND a == 2", False),
        ("NOT (a == 1 AND a == 2)", True),
        ("a == 1 OR a == 2 AND a == 3", True),
        ("(a == 1 OR a == 2) AND a == 3", False),
    ],
)
def test_meaning(text, matches):
    assert Filter.parse(text).matches(METADATA) is matches


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1", "column 3. Write == to compare"),
        ("a == draft", "text in quotes, found 'draft'"),
        ("a == 'x", "never closed"),
        ("a == “x”", "straight quotes"),
        ("a IN []", "found ']'"),
        ("a IN (1)", r"expected '\['"),
        ("a == 1 b == 2", "expected AND, OR or the end"),
        ("a == 1e999", "not inf"),
        ("", "a metadata key, found the end"),
        ("(" * 65 + "a == 1" + ")" * 65, "more than 64 deep"),
        ("NOT " * 9999 + "a == 1", "more than 64 deep"),
        ("a" * 100_001, "the limit is 100,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_explained(text, message):
    with pytest.raises(FilterError, match=message):
        Filter.parse(text)


def test_built_filters_keep_values_as_data():
    hostile = "x' OR a == 1 OR s == '"
    built = Filter.eq("s", hostile) | Filter.one_of("a", [2]) & ~Filter.eq("t", False)
    assert not built.matches(METADATA)
    assert built.matches({"s": hostile})
    assert repr(Filter.eq("a", 1)) == "Filter.parse('a == 1')"
    for misuse in (
        lambda: built & "a == 1",
        lambda: Filter.eq("a", None),
        lambda: Filter.Comparison("a", "~"),
    ):
        with pytest.raises(FilterError):
            misuse()


def test_a_long_flat_filter_needs_no_stack():
    assert Filter.parse(" OR ".join(f"a == {n}" for n in range(5000))).matches({"a": 4999})


constants = awkward_text() | st.integers() | st.booleans() | st.floats(-1e30, 1e30)
keys = awkward_text() | st.sampled_from(["a", "not", "WHERE"])
filters = st.recursive(
    st.builds(Filter.eq, keys, constants)
    | st.builds(Filter.one_of, keys, st.lists(constants, min_size=1))
    | st.builds(Filter.Comparison, keys, st.just("IS NULL")),
    lambda inner: (
        st.builds(Filter.__and__, inner, inner)
        | st.builds(Filter.__or__, inner, inner)
        | inner.map(Filter.__invert__)
    ),
    max_leaves=6,
)


@given(filters)
def test_a_filter_reads_back_from_its_text(tree):
    assert Filter.parse(str(tree)) == tree


TOKENS = [*'a"()[],<1\\٣²', "'b'", "==", "NOT", "IN", "IS", "NULL", "AND", "||", "-.5", "true"]


@given(st.text() | st.lists(st.sampled_from(TOKENS)).map(" ".join))
def test_any_text_gives_a_filter_or_a_filter_error(text):
    with contextlib.suppress(FilterError):
        assert Filter.parse(text).matches(METADATA) in (True, False)
