import re
from datetime import UTC, datetime
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_advisors.values._masks import checked_masks, hidden_fields, masked

DATES = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%A, %B %d, %Y",
    "%a %d %b %Y",
    "%Y年%m月%d日",
]
TIMES = ["%Y-%m-%dT%H:%M:%SZ", "%c", "%B %d, %Y at %I:%M %p", "%a, %d %b %Y %H:%M:%S %z"]


@given(st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)))
def test_the_usual_ways_to_write_a_moment_are_masked_whole(moment):
    for date in map(moment.strftime, DATES):
        assert masked(f"On {date}.", ["date", "datetime"]) == "On ⟦date 1⟧."
    for time in [*map(moment.strftime, TIMES), str(moment), moment.isoformat()]:
        assert masked(f"At {time}.", ["date", "datetime"]) == "At ⟦datetime 1⟧."


def test_equal_values_stay_equal_and_a_placeholder_is_not_masked_again():
    one, other = UUID(int=2**127), UUID(int=2**126)
    text = f"id{one} call_{other.hex} {one} order 7, 8, 7"
    assert masked(text, ["uuid", re.compile(r"\d*")]) == (
        "id⟦uuid 1⟧ call_⟦uuid 2⟧ ⟦uuid 1⟧ order ⟦masked 1⟧, ⟦masked 2⟧, ⟦masked 1⟧"
    )


def test_what_only_looks_like_a_date_or_id_stays():
    text = f"2026-13-01, 12026-01-01, 555-12-2026, v1.2.3, May 2026, {'a' * 40}"
    assert masked(text, ["uuid", "datetime", "date"]) == text


@pytest.mark.parametrize("mask", ["UUID", r"\d+", re.compile(b"x"), None, [["uuid"]]])
def test_a_wrong_mask_is_refused(mask):
    with pytest.raises(ValueError, match="A mask is 'uuid', 'datetime', 'date' or a text pattern"):
        checked_masks(mask)


def test_the_date_in_a_models_name_is_kept():
    text = '[user]\n  2024-08-06\n[option model]\n  "gpt-4o-2024-08-06"\n[option day]\n  2024-08-06'
    assert masked(text, ["date"]) == text.replace(" 2024-08-06", " ⟦date 1⟧")
    assert "gpt" not in masked(text, [re.compile("gpt-.*")])


@pytest.mark.parametrize(
    ("rest", "fields"),
    [
        (",120,Acme", [",120"]),
        (",120", [",120"]),
        (",120.50 euros", [",120"]),
        (",12 apples", [",12"]),
        (",120 INFO Started", []),
        (",120456] Started", []),
        (",120, INFO", []),
        (",120. Why?", []),
        (",12Z,Acme", []),
        (".120,5", []),
    ],
)
def test_a_field_after_a_time_is_told_from_a_loggers_fraction(rest, fields):
    assert hidden_fields(f"2026-01-31 09:30:00{rest}", ["datetime"]) == fields
    assert hidden_fields(f"2026-01-31 09:30:00{rest}", ["date"]) == []


def test_what_comes_before_a_time_may_show_a_row():
    assert hidden_fields("Acme,2026-01-31 09:30:00,120 euros", ["datetime"]) == [",120"]
    assert hidden_fields("Started at 2026-01-31 09:30:00,120\nDone", ["datetime"]) == []
