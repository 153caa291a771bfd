"""Runs `trainyard serve` or the Python model server, and talks to it."""

import http.client
import json
import os
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from harness import PROGRAM, ROOT


class Server:
    def __init__(self, process, url):
        self.process, self.url = process, url

    def socket(self):
        if self.url.startswith("unix:"):
            connected = socket.socket(socket.AF_UNIX)
            connected.connect(self.url.removeprefix("unix:"))
        else:
            connected = socket.create_connection(("127.0.0.1", urlsplit(self.url).port))
        connected.settimeout(30)
        return connected

    def connect(self):
        connection = http.client.HTTPConnection("localhost")
        connection.sock = self.socket()
        return closing(connection)

    def ask(self, method, path, body=None, headers=None):
        """The response, with its text in `.text`."""
        with self.connect() as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def predict(self, instances, path="/predict", headers=None):
        response = self.ask("POST", path, json.dumps({"instances": instances}), headers)
        assert response.status == 200, response.text
        assert response.getheader("Content-Type") == "application/json"
        return json.loads(response.text)["predictions"]

    def refusal(self, status, body, method="POST", path="/predict", headers=None):
        """The message of an error in Google's shape."""
        response = self.ask(method, path, body, headers)
        error = json.loads(response.text)["error"]
        assert (response.status, error["code"]) == (status, status), response.text
        assert error["status"].isupper()
        return error["message"]


@contextmanager
def serving(*args, env=None, program=PROGRAM):
    """Starts a server, and checks that it stops cleanly."""
    command = [program, "serve", "--json", *map(str, args)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | (env or {})
    ) as process:
        try:
            announcement = ""
            while not announcement.endswith("}\n"):
                line = process.stdout.readline()
                assert line, "the server ended before it listened"
                announcement += line
            yield Server(process, json.loads(announcement)["url"])
        finally:
            process.terminate()
    assert process.returncode == 0


def python_server_command(framework):
    return [sys.executable, ROOT / "src/model_server/serve.py", framework]


@contextmanager
def python_serving(framework, folder):
    """The Python server on a socket that it inherits, as a replica's does."""
    variables = {
        "TRAINYARD_MODEL_DIR": str(folder),
        "OMP_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        hand_down = 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null'
        process = subprocess.Popen(
            ["sh", "-c", hand_down, "sh", *python_server_command(framework)],
            stdin=listener,
            env=os.environ | variables,
        )
    with process:
        try:
            server = Server(process, url)
            with server.connect() as connection:  # which waits while the model loads
                connection.sock.settimeout(None)
                connection.request("GET", "/health")
                assert connection.getresponse().status == 200
            yield server
        finally:
            process.terminate()
    assert process.returncode == 0


def load_failure(framework, folder):
    """The last line from a Python server that cannot load its model."""
    done = subprocess.run(
        python_server_command(framework),
        env=os.environ | {"TRAINYARD_MODEL_DIR": str(folder)},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 1, done.stderr
    return done.stderr.splitlines()[-1]
