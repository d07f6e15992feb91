"""Text that is safe to write or send."""


def encodable(text: str) -> str:
    """Spells out lone surrogates, as in a file name that is not UTF-8, which no encoder takes."""
    return text.encode("utf-8", "backslashreplace").decode()
