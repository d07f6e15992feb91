"""The three ways in which providers put a stream of JSON events in a body."""

import json
import re
import struct
from collections.abc import Iterable, Iterator
from zlib import crc32

from pytest_advisors.providers._http import Answer, Json

DONE: Json = {"type": "[DONE]"}
"""The event that stands for the last line of a Chat Completions stream."""

_SERVER_SENT = "text/event-stream"
_JSON_LINES = "application/x-ndjson"
_AMAZON = "application/vnd.amazon.eventstream"
_STRING_HEADER = 7


def server_sent_events(events: Iterable[Json]) -> Answer:
    headers = {"content-type": _SERVER_SENT, "cache-control": "no-cache"}
    return Answer(200, headers, map(_server_sent_event, events))


def json_lines(events: Iterable[Json]) -> Answer:
    lines = (f"{json.dumps(event)}\n".encode() for event in events)
    return Answer(200, {"content-type": _JSON_LINES}, lines)


def amazon_events(events: Iterable[Json]) -> Answer:
    """Each event is `{name: payload}`, as botocore gives it."""
    return Answer(200, {"content-type": _AMAZON}, map(_amazon_event, events))


def events_in(content_type: str, body: bytes) -> Iterator[Json] | None:
    """The whole events in as much of a stream as arrived. None if the body is no stream."""
    if content_type.startswith(_SERVER_SENT):
        return _read_server_sent(body)
    if content_type.startswith(_JSON_LINES):
        return (json.loads(line) for line in body.split(b"\n")[:-1] if line.strip())
    return _read_amazon(body) if content_type.startswith(_AMAZON) else None


def _server_sent_event(event: Json) -> bytes:
    if event is DONE:
        return b"data: [DONE]\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _read_server_sent(body: bytes) -> Iterator[Json]:
    *events, rest = re.split(rb"\r?\n\r?\n", body)
    # Some servers leave out the blank line after the last event.
    for event in [*events, rest] if rest.endswith((b"\n", b"[DONE]")) else events:
        data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
        if data := data.strip():
            yield DONE if data == b"[DONE]" else json.loads(data)


def _amazon_event(event: Json) -> bytes:
    [(name, payload)] = event.items()
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(
            f">B{len(key)}sBH{len(value)}s",
            *(len(key), key.encode(), _STRING_HEADER, len(value), value.encode()),
        )
        for key, value in fields.items()
    )
    content = headers + json.dumps(payload).encode()
    prelude = struct.pack(">II", len(content) + 16, len(headers))
    return _with_checksum(_with_checksum(prelude) + content)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", crc32(data))


def _read_amazon(body: bytes) -> Iterator[Json]:
    start = 0
    while start + 16 <= len(body):
        size, headers_size = struct.unpack_from(">II", body, start)
        message = body[start : start + size]
        if len(message) < size:
            return
        if message != _with_checksum(message[:-4]):
            raise ValueError("an event's checksum is wrong")
        headers, payload = dict(_amazon_headers(message[12:][:headers_size])), message[12:-4]
        name = headers.get(":event-type") or headers.get(":exception-type", "")
        yield {name: json.loads(payload[headers_size:] or b"{}")}
        start += size


def _amazon_headers(data: bytes) -> Iterator[tuple[str, str]]:
    """Bedrock's are all strings."""
    while data:
        name, data = data[1 : 1 + data[0]], data[2 + data[0] :]
        end = 2 + int.from_bytes(data[:2])
        yield name.decode(), data[2:end].decode()
        data = data[end:]
