"""The fake's signatures on reasoning. Each can be checked with no record of having given it."""

from base64 import b64encode
from hashlib import sha256

# With the digest it is valid base64 in either alphabet, which Google's SDK decodes and encodes.
_MARK = "fakeSign"
_ENCODED_AGAIN = b64encode(_MARK[:6].encode()).decode()


def signature_of(text: str) -> str:
    return _MARK + sha256(text.encode(errors="replace")).hexdigest()[:24]


def is_altered(text: str, signature: object) -> bool:
    """A real provider's signature, as in a recording, cannot be checked, and passes."""
    if not isinstance(signature, str) or signature == (right := signature_of(text)):
        return False
    return any(sign in signature for sign in (_MARK, _ENCODED_AGAIN, right[len(_MARK) :]))
