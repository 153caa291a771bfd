"""A model server with one thread, whose prediction is the instance and what it came with.

An instance that is an object may ask for trouble, for its whole request:

    refuse  answer with this status, and a message in FastAPI's shape
    throw   drop the connection, as an exception does
    short   give one prediction too few
    until   wait for this file

Each request's ids are added to the file $SEEN, if that is set, before anything else is done.
"""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *ignored):
        pass

    def answer(self, status, body):
        text = json.dumps(body, indent=1).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def do_GET(self):
        self.answer(200 if self.path == os.environ["AIP_HEALTH_ROUTE"] else 404, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        instances = body["instances"]
        objects = [i for i in instances if isinstance(i, dict)]
        asked = {key: value for instance in objects for key, value in instance.items()}
        if "SEEN" in os.environ:
            with open(os.environ["SEEN"], "a") as seen:
                seen.write("".join(f"{instance['id']}\n" for instance in objects))
        while "until" in asked and not os.path.exists(asked["until"]):
            time.sleep(0.01)
        if "refuse" in asked:
            self.answer(asked["refuse"], {"detail": "I will not"})
        elif "throw" in asked:
            self.close_connection = True
        else:
            context = {"parameters": body.get("parameters"), "of": len(instances), "by": WHO}
            predictions = [{"got": instance} | context for instance in instances]
            self.answer(200, {"predictions": predictions["short" in asked :]})


WHO = os.urandom(4).hex()
print('@progress {"succeeded": 999999999}', flush=True)
HTTPServer(("0.0.0.0", int(os.environ["AIP_HTTP_PORT"])), Handler).serve_forever()
