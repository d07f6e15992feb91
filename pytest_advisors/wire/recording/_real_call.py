"""One request on its way to the real provider, and as much of the answer as has come."""

from collections.abc import Callable, Iterator
from typing import Any

import httpx

from pytest_advisors.providers._codec import Codec
from pytest_advisors.providers._framing import events_in
from pytest_advisors.providers._http import Answer, Json
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._errors import ModelError
from pytest_advisors.wire._guard import let_out
from pytest_advisors.wire._http1 import FRAMING

__tracebackhide__ = True

# These are about one connection. httpx sets its own, and expands what comes compressed.
_NOT_SENT_ON = (*FRAMING, "accept-encoding", "connection", "expect", "proxy-authorization")
_NOT_GIVEN_BACK = (*FRAMING, "content-encoding", "connection", "keep-alive")
_LONGEST_WAIT = 600


class RealCall:
    """Raises httpx.HTTPError if the provider cannot be reached."""

    def __init__(
        self, client: httpx.Client, request: Any, url: str, timeout: float | None, codec: Codec
    ) -> None:
        dropped = _NOT_SENT_ON if url == str(request.url) else (*_NOT_SENT_ON, "host")
        headers = [each for each in request.headers.raw if each[0].decode().lower() not in dropped]
        sent = client.build_request(
            "POST", url, headers=headers, content=request.content, timeout=timeout or _LONGEST_WAIT
        )
        token = let_out.set(True)
        try:
            self._response = client.send(sent, stream=True)
        finally:
            let_out.reset(token)
        self._codec = codec
        self._received: list[bytes] = []
        self.status = self._response.status_code
        self._headers = {
            name: value
            for name, value in self._response.headers.items()
            if name not in _NOT_GIVEN_BACK
        }

    def whole(self) -> Answer:
        self._received.append(self._response.read())
        return Answer(self.status, self._headers, self._received[0])

    def streamed(self, ended: Callable[[], None]) -> Answer:
        def frames() -> Iterator[bytes]:
            try:
                for piece in self._response.iter_bytes():
                    self._received.append(piece)
                    yield piece
            except httpx.HTTPError as error:
                raise ModelError(str(error)) from None
            finally:
                self._response.close()
                ended()

        return Answer(self.status, self._headers, frames())

    def so_far(self) -> tuple[list[Chunk], ModelError | None]:
        """A stream that has not ended counts as cut."""
        chunks: list[Chunk] = []
        try:
            chunks += self._codec.read_answer(self.status, self._headers, b"".join(self._received))
        except ModelError as error:
            return chunks, error
        return chunks, None

    def last_json(self) -> Json:
        """The body of a plain answer, or the last event of a stream."""
        events = events_in(self._headers.get("content-type", ""), b"".join(self._received))
        *_, last = events or [self._response.json()]
        return last
