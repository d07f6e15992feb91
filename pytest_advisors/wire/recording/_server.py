"""A recording on a loopback port, for other languages."""

import shlex
import tempfile
from pathlib import Path
from typing import Any

import httpx

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.values._errors import LoadError
from pytest_advisors.wire._server import FakeLlmServer
from pytest_advisors.wire.recording._replay import Replay


class RecordedLlmServer(Replay, FakeLlmServer):
    """With a `provider`'s base URL it adds to the recording. It never takes a reply out."""

    def __init__(self, model: FakeChatModel, path: Path, port: int, provider: str | None) -> None:
        super().__init__(model, port)
        command = f"pytest-advisors serve {shlex.quote(str(path))} --record URL"
        self._start(path, bool(provider), command)
        if provider:
            _require_writable(path)
        self._provider = (provider or "").rstrip("/")
        self._repeats = not provider
        self._running.callback(self._finish)

    def _real_url(self, request: Any) -> str:
        path: str = request.url.raw_path.decode()
        # The URL may be typed as an SDK takes it, with the /v1 that the path starts with too.
        version = "/" + path.split("/")[1]
        is_doubled = httpx.URL(self._provider).path.endswith(version)
        return self._provider + (path.removeprefix(version) if is_doubled else path)

    def _ended_a_call(self) -> None:
        self._recording.save()


def _require_writable(path: Path) -> None:
    """Before any call is paid for."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise LoadError(f"{path}: cannot write in its folder ({error.strerror})") from None
