"""A cluster plugin for cache.py, whose one node is the network of the process NODE_PID.

cache_node.py NODE_PID VERB
"""

import json
import subprocess
import sys
from typing import Any


def answer(node: str, verb: str, request: Any) -> object:
    if verb == "survey":
        return {"nodes": [{"count": 1, "cpus": 4, "memory_gib": 16}]}
    if verb == "look":
        return {"states": {gang["id"]: {"state": "placed"} for gang in request["gangs"]}}
    if verb == "place":
        command = ["nsenter", f"--net=/proc/{node}/ns/net", request["program"], "outpost"]
        quiet = subprocess.DEVNULL
        outpost = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
        assert outpost.stdin
        outpost.stdin.write(f"{request['ticket']}\n".encode())
        outpost.stdin.close()
    return {}


if __name__ == "__main__":
    print(json.dumps(answer(sys.argv[1], sys.argv[2], json.load(sys.stdin))))
