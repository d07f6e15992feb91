"""Text, values and ids that a careless store changes."""

AWKWARD = 'it\'s "{a}" \\ %_*; -- 退款 🙂\r\n '
UNUSUAL = "NUL \x00, half an emoji \ud83d, a noncharacter \uffff0000"
_UNTIDY = "\n<b>a & b</b> &lt; C:\\new\t'' %41,\n\n\xe9 e\u0301\u2028\ufb01 \uff12  "
"""Escaping, decoding, normalising, stripping or splitting into lines changes it."""
LIKE_DATA = ("1.10", "1001", "007", "true", "null", '"a"', '{"ok":  true}', "2026-01-31", _UNTIDY)
VALUES = {
    **{f"text{place}": text for place, text in enumerate(LIKE_DATA)},
    "page": 0,
    "public": False,
    "note": "",
    "url": "/page" * 60,
    "rate": -0.123456789,
    "createdAt": 1_767_225_601,  # A 32-bit float holds neither.
}
"""For every field that holds a mapping."""
_UUID = "123e4567-e89b-12d3-a456-426614174000"
IDS = (
    *("a", "A", "a ", "a:b", "a/b", "a_b", "a%2Fb", "a%", "a*", "_", "1", "01", "10"),
    *("b/b", "b:b", "a.b", "a-b"),
    *("' OR '1'='1", "会话", "对话"),
)
LONG_IDS = (f"{_UUID}/{_UUID}/1", f"{_UUID}/{_UUID}/2")
