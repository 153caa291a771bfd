"""A model server that keeps the AIP_* contract, and misbehaves as it is told.

The JSON object in $SCRIPT says how. A request's "parameters" may override it for that request.

    load_seconds  how long to wait before listening
    load_after    a file to wait for before listening
    load_error    print this and exit with status 1, instead of listening
    sick_while    a file whose presence makes health answer 503
    answer        the prediction for each instance; by default the instance itself
    as_text       answer with each instance as Python shows it
    seconds       how long a prediction sleeps
    busy_seconds  how long it keeps the CPU busy
    until         a file that it waits for
    status        its HTTP status
    fail_every    every so many predictions get status 500
    exit          die in the middle of it, with this status
    say           print this line
    whoami        answer with the deployed model's id and a mark of this process
"""

import json
import os
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

SCRIPT = json.loads(os.environ.get("SCRIPT", "{}"))
WHO = {"model": os.environ["AIP_DEPLOYED_MODEL_ID"], "process": uuid.uuid4().hex}
numbers = count(1)


def wait_for_file(path):
    while path and not os.path.exists(path):
        time.sleep(0.01)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body):
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def do_GET(self):
        if self.path != os.environ["AIP_HEALTH_ROUTE"]:
            return self.answer(404, {})
        return self.answer(503 if os.path.exists(SCRIPT.get("sick_while", "")) else 200, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != os.environ["AIP_PREDICT_ROUTE"]:
            return self.answer(404, {})
        try:
            request = json.loads(body)
            instances = request["instances"]
        except (ValueError, KeyError):
            return self.answer(400, {"error": "there are no instances"})
        told = SCRIPT | (request.get("parameters") or {})
        if "say" in told:
            print(told["say"], flush=True)
        wait_for_file(told.get("until"))
        time.sleep(told.get("seconds", 0))
        end = time.thread_time() + told.get("busy_seconds", 0)
        while time.thread_time() < end:
            pass
        if "exit" in told:
            os._exit(int(told["exit"]))
        is_unlucky = "fail_every" in told and next(numbers) % told["fail_every"] == 0
        status = 500 if is_unlucky else int(told.get("status", 200))
        if status != 200:
            return self.answer(status, {"error": "as scripted"})
        instances = [repr(i) if told.get("as_text") else i for i in instances]
        answers = [WHO if told.get("whoami") else told.get("answer", i) for i in instances]
        return self.answer(200, {"predictions": answers})


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def server_bind(self):
        """Without looking up the host's name."""
        self.socket.bind(self.server_address)


print("loading", flush=True)
time.sleep(SCRIPT.get("load_seconds", 0))
wait_for_file(SCRIPT.get("load_after"))
if "load_error" in SCRIPT:
    sys.exit(SCRIPT["load_error"])
Server(("127.0.0.1", int(os.environ["AIP_HTTP_PORT"])), Handler).serve_forever()
