"""A chat service: python service.py PORT FIELD [EXTRA].

It keeps a history for each value of that field, and gives the EXTRA beside its masked answer.
"""

import json
import os
import sys
from collections import defaultdict
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

histories = defaultdict(list)


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        history, question = (
            histories[asked.get(sys.argv[2])],
            {"role": "user", "content": asked["text"]},
        )
        body = json.dumps({"model": "m", "messages": [*history, question]}).encode()
        url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        try:
            with build_opener(ProxyHandler({})).open(
                Request(url, body, {"content-type": "application/json"})
            ) as reply:
                text = json.load(reply)["choices"][0]["message"]["content"]
        except HTTPError:
            return self.send_error(502)
        history += [question, {"role": "assistant", "content": text}]
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        extras = {"question": question, "raw": text, "everyone": list(histories.values())}
        extras |= {"titles": [each[0] for each in histories.values()], "id": "0otter-92a"}
        extras |= {"counts": {text: 1}, "chinese": text.replace(" otter-92", "是otter-92")}
        answer = {"answer": text.replace("otter-92", "***")}
        self.wfile.write(json.dumps(answer | {key: extras[key] for key in sys.argv[3:]}).encode())


TCPServer(("127.0.0.1", int(sys.argv[1])), Chat).serve_forever()
