"""A scripted Chat Completions server on loopback. It shares no code with the audit or the fakes."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Provider(HTTPServer):
    """Gives the queued replies in turn. `prompts` has each request's messages."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.prompts = [], []

    def says(self, *texts, finish_reason="stop"):
        self.replies += [(200, {"content": text}, finish_reason) for text in texts]

    def calls(self, name, *arguments, finish_reason="tool_calls", text=None):
        calls = [
            {
                "index": index,
                "id": f"call_{len(self.prompts) + len(self.replies)}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": each},
            }
            for index, each in enumerate(arguments)
        ]
        self.replies.append((200, {"content": text, "tool_calls": calls}, finish_reason))

    def fails(self, text, status=500):
        self.replies.append((status, {"message": text}, None))

    def breaks_off(self, text):
        """A stream that reports an error after this text."""
        self.replies.append((200, {"content": text}, None))

    @property
    def last_prompt(self):
        return [(each["role"], each.get("content")) for each in self.prompts[-1]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.prompts.append(request["messages"])
        status, message, finish_reason = self.server.replies.pop(0)
        if status != 200:
            return self.send(status, "application/json", json.dumps({"error": message}))

        def body(kind, **choice):
            head = {"id": f"reply_{len(self.server.prompts)}", "created": 1, "model": "gpt-4o-mini"}
            return json.dumps({**head, "object": kind, "choices": [{"index": 0, **choice}]})

        message = {"role": "assistant", **message}
        if not request.get("stream"):
            whole = body("chat.completion", message=message, finish_reason=finish_reason)
            return self.send(200, "application/json", whole)
        events = [body("chat.completion.chunk", delta=message)]
        if finish_reason:
            events += [
                body("chat.completion.chunk", delta={}, finish_reason=finish_reason),
                "[DONE]",
            ]
        else:
            events += [json.dumps({"error": {"message": "Broke off.", "type": "server_error"}})]
        self.send(200, "text/event-stream", "".join(f"data: {each}\n\n" for each in events))

    def send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
