"""A loopback relay to one of our own servers, which can lose a message or freeze."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    frozen = False
    lose = None
    """Whether to lose the "request" or the "reply", the next `times` that `marker` is sent."""
    marker, times = b"", 1

    def finish_request(self, client, address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as upstream:
            other, is_doomed = {client: upstream, upstream: client}, False
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                if source is client and self.lose and self.times and self.marker in data:
                    self.times, is_doomed = self.times - 1, True
                if is_doomed and (self.lose == "request" or source is upstream):
                    return
                if not self.frozen:
                    other[source].sendall(data)


@contextmanager
def relay_to(url):
    with Relay(("127.0.0.1", 0), None) as relay:
        relay.port = urlsplit(url).port
        relay.url = url.replace(f":{relay.port}", f":{relay.server_address[1]}")
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
