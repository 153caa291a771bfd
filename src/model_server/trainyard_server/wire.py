"""HTTP/1.1 with keep-alive, a thread for each connection, and a graceful end."""

from __future__ import annotations

import contextlib
import json
import re
import select
import socket
import threading
import time
from collections.abc import Callable
from http import HTTPStatus

MAX_HEAD_BYTES = 64 * 1024
MAX_BODY_BYTES = 16 * 1024 * 1024
RECEIVE_BYTES = 256 * 1024
PATIENCE_SECONDS = 60  # with a client that stalls within a request
LINGER_SECONDS = 1
OUT_OF_DESCRIPTORS_PAUSE_SECONDS = 0.05
STATUS_NAMES = {404: "NOT_FOUND", 413: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}

Handler = Callable[[str, str, bytes], bytes]  # method, path and body


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def body(self) -> bytes:
        name = STATUS_NAMES.get(self.status, "INVALID_ARGUMENT")
        error = {"code": self.status, "message": str(self), "status": name}
        return json.dumps({"error": error}).encode() + b"\n"


def is_readable(*descriptors: int, wait: bool) -> list[bool]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    ready = dict(poll.poll(None if wait else 0))
    return [descriptor in ready for descriptor in descriptors]


class Connection:
    def __init__(self, client: socket.socket, handler: Handler, stop_fd: int) -> None:
        self.client, self.handler, self.stop_fd = client, handler, stop_fd
        self.pending = bytearray()

    def receive(self) -> None:
        data = self.client.recv(RECEIVE_BYTES)
        if not data:
            raise ConnectionResetError
        self.pending += data

    def take(self, size: int) -> bytes:
        while len(self.pending) < size:
            self.receive()
        data = bytes(self.pending[:size])
        del self.pending[:size]
        return data

    def take_until(self, mark: bytes) -> str:
        while (end := self.pending.find(mark, 0, MAX_HEAD_BYTES)) < 0:
            if len(self.pending) >= MAX_HEAD_BYTES:
                raise Refusal(431, "the request's headers are too long")
            self.receive()
        return self.take(end + len(mark))[:end].decode("latin-1")

    def take_part(self, text: str, base: int, before: int) -> bytes:
        if not re.fullmatch("[0-9]{1,20}" if base == 10 else "[0-9a-fA-F]{1,16}", text):
            raise Refusal(400, "the body's length is not a number")
        if before + int(text, base) > MAX_BODY_BYTES:
            raise Refusal(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB")
        return self.take(int(text, base))

    def take_body(self, headers: dict[str, str]) -> bytes:
        if headers.get("content-encoding", "identity") != "identity":
            raise Refusal(400, "send the body without a Content-Encoding")
        if headers.get("expect") == "100-continue":
            self.client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if "transfer-encoding" not in headers:
            return self.take_part(headers.get("content-length", "0"), 10, 0)
        body = bytearray()
        while part := self.take_part(self.take_until(b"\r\n").split(";")[0].strip(), 16, len(body)):
            body += part
            self.take_until(b"\r\n")
        while self.take_until(b"\r\n"):  # trailers
            pass
        return bytes(body)

    def send(self, status: int, body: bytes, stays_open: bool, has_body: bool = True) -> None:
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        ) + ("\r\n" if stays_open else "Connection: close\r\n\r\n")
        self.client.sendall(head.encode() + (body if has_body else b""))

    def serve_one(self) -> bool:
        """Says whether the connection stays open."""
        first, *lines = self.take_until(b"\r\n\r\n").lstrip("\r\n").split("\r\n")
        if len(words := first.split(" ")) != 3 or not words[2].startswith("HTTP/1."):
            raise Refusal(400, "the request is not HTTP/1")
        method, target, version = words
        pairs = (line.lower().partition(":") for line in lines)
        headers = {name: value.strip() for name, _, value in pairs}
        body = self.take_body(headers)
        try:
            status, answer = 200, self.handler(method, target.partition("?")[0], body)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body()
        stays_open = version == "HTTP/1.1" and "close" not in headers.get("connection", "")
        stays_open = stays_open and not is_readable(self.stop_fd, wait=False)[0]
        self.send(status, answer, stays_open, has_body=method != "HEAD")
        return stays_open

    def refuse(self, refusal: Refusal) -> None:
        """Closing with bytes unread would reset the connection, and the answer would be lost."""
        self.send(refusal.status, refusal.body(), stays_open=False)
        self.client.shutdown(socket.SHUT_WR)
        self.client.settimeout(LINGER_SECONDS)
        deadline = time.monotonic() + LINGER_SECONDS
        while time.monotonic() < deadline and self.client.recv(RECEIVE_BYTES):
            pass

    def has_request(self) -> bool:
        return bool(self.pending) or is_readable(self.client.fileno(), self.stop_fd, wait=True)[0]

    def serve(self) -> None:
        with self.client, contextlib.suppress(OSError):
            self.client.settimeout(PATIENCE_SECONDS)
            if self.client.family != socket.AF_UNIX:
                self.client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                while self.has_request() and self.serve_one():
                    pass
            except Refusal as refusal:
                self.refuse(refusal)


def accept_waiting(listener: socket.socket, handler: Handler, stop_fd: int) -> None:
    while True:
        try:
            client, _ = listener.accept()
        except BlockingIOError:
            return
        except OSError:  # the listener stays readable, so do not spin on it
            time.sleep(OUT_OF_DESCRIPTORS_PAUSE_SECONDS)
            return
        threading.Thread(target=Connection(client, handler, stop_fd).serve, name="http").start()


def serve(listener: socket.socket, handler: Handler, stop_fd: int) -> None:
    """Serves until `stop_fd` is readable, and then answers what has begun to arrive."""
    listener.setblocking(False)
    with listener:
        is_stopping = False
        while not is_stopping:
            _, is_stopping = is_readable(listener.fileno(), stop_fd, wait=True)
            accept_waiting(listener, handler, stop_fd)
    for thread in threading.enumerate():
        if thread.name == "http":
            thread.join()
