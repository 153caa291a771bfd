"""An HTTP proxy that spoils what passes through it, as networks and busy stores do.

Its `rule` is given each request, and returns None or a fault: a function that takes the request and
answers it in its own way. The Host header is passed on, so signatures still hold.
"""

import contextlib
import http.client
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            self.server.requests.append((self.command, self.path, self.headers))
            fault = self.server.rule(self)
        with contextlib.suppress(ConnectionError):
            (fault or pass_on)(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def ask(self):
        """The real server's status, headers and body."""
        with contextlib.closing(http.client.HTTPConnection(*self.server.target)) as connection:
            connection.request(self.command, self.path, self.body or None, dict(self.headers))
            answer = connection.getresponse()
            return answer.status, dict(answer.headers), answer.read()

    def answer(self, status, headers, body, sent=None):
        """Only the first `sent` bytes of the body go."""
        self.send_response_only(status)
        length = {"Content-Length": len(body)}
        for name, value in (
            length | headers if self.command == "HEAD" else headers | length
        ).items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:sent])

    def wait_for_hang_up(self):
        self.rfile.read(1)
        self.close_connection = True

    def log_message(self, *args):
        pass


def pass_on(request):
    request.answer(*request.ask())


def s3_error(status, code, headers=None):
    body = f"<Error><Code>{code}</Code><Message>As the test says.</Message></Error>".encode()
    return lambda request: request.answer(status, headers or {}, body)


def drop(request):
    request.close_connection = True
    request.connection.shutdown(socket.SHUT_RDWR)


def lose_answer(request):
    request.ask()
    drop(request)


def cut(request):
    status, headers, body = request.ask()
    request.answer(status, headers, body, len(body) // 2)
    drop(request)


def stall(request):
    status, headers, body = request.ask()
    if body:
        request.answer(status, headers, body, len(body) // 2)
    request.wait_for_hang_up()


def flip(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def damage_request(request):
    request.body = flip(request.body)
    pass_on(request)


def damage_answer(request):
    status, headers, body = request.ask()
    request.answer(status, headers, flip(body))


@contextlib.contextmanager
def fault_proxy(port, rule=lambda request: None, tls=None):
    """In front of that port on loopback. It has a `url`, and a list of the `requests` so far."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as proxy:
        proxy.target, proxy.rule = ("127.0.0.1", port), rule
        proxy.lock, proxy.requests = threading.Lock(), []
        proxy.url = f"{'https' if tls else 'http'}://127.0.0.1:{proxy.server_port}"
        if tls:  # an ssl.SSLContext
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
