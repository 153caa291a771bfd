"""Stands in front of the real API server, notes each request, and spoils some to order."""

import contextlib
import http.client
import http.server
import json
import socket
import ssl
import threading

from kubernetes_rig import HEAD

GONE = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}


class Handler(http.server.BaseHTTPRequestHandler):
    def relay(self):
        proxy, is_watch = self.server, "watch=true" in self.path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(f"{self.command} {self.path}")
        fault = proxy.take_fault(f"{self.command} {self.path}")
        if fault == "gone":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(GONE).encode() + b"\n")
        elif isinstance(fault, int):
            self.send_error(fault)
        else:
            with contextlib.suppress(OSError, http.client.HTTPException):
                self.forward(body, is_watch, is_answered=fault != "unanswered")

    def forward(self, body, is_watch, is_answered):
        real = http.client.HTTPSConnection(HEAD, 6443, context=self.server.trust)
        with contextlib.closing(real):
            real.request(self.command, self.path, body, dict(self.headers))
            answer = real.getresponse()
            if not is_answered:
                return
            if is_watch:
                self.server.watches.append(self.connection)
            self.send_response(answer.status)
            self.end_headers()
            while piece := answer.read1():
                self.wfile.write(piece)

    do_GET = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


class Proxy(http.server.ThreadingHTTPServer):
    def __init__(self, authority):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.trust = ssl.create_default_context(cafile=authority)
        self.requests, self.watches, self.faults = [], [], []

    def spoil(self, words, fault):
        """The next request with those words gets a status, "gone", or is done but "unanswered"."""
        self.faults.append((words, fault))

    def take_fault(self, request):
        for pair in self.faults:
            if all(word in request for word in pair[0].split()):
                self.faults.remove(pair)
                return pair[1]
        return None

    def cut_watches(self):
        """In the middle of an event."""
        while self.watches:
            with contextlib.suppress(OSError):
                connection = self.watches.pop()
                connection.sendall(b'{"type": "MODIF')
                connection.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def running_proxy(cluster):
    with Proxy(cluster.folder / "tls.crt") as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
