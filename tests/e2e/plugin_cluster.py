"""A cluster for `executor.kind: plugin`, whose nodes are loopback addresses of this machine.

    plugin_cluster.py STATE_FOLDER VERB

Files in that folder cause faults: `unreachable`, `busy`, `refuse`, `lost-ADDRESS` and `say-GANG`,
which holds what `look` is to say of that gang.
"""

import json
import os
import sys

STATE, VERB = sys.argv[1:]
NODES = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
SIGKILL = 9


def has(name):
    return os.path.exists(f"{STATE}/{name}")


def load(name):
    with open(f"{STATE}/{name}") as file:
        return json.load(file)


def save(name, value):
    with open(f"{STATE}/.{name}", "w") as file:
        json.dump(value, file)
    os.rename(f"{STATE}/.{name}", f"{STATE}/{name}")


def is_alive(outpost):
    try:
        with open(f"/proc/{outpost['pid']}/cmdline") as file:
            return f"{STATE}/ticket-" in file.read()
    except OSError:
        return False


def start_outposts(order):
    """The first posts go to different nodes."""
    nodes = [node for node in NODES if not has(f"lost-{node}")]
    ticket = f"{STATE}/ticket-{order['id']}"
    with open(ticket, "w") as file:
        file.write(order["ticket"])
    log = (f"{STATE}/outposts.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    streams = [(os.POSIX_SPAWN_OPEN, 1, *log), (os.POSIX_SPAWN_DUP2, 1, 2)]
    order["outposts"] = []
    for post in range(len(order["posts"])):
        node = nodes[post % len(nodes)]
        command = [order["program"], "outpost", "--ticket", ticket]
        command += ["--post", str(post), "--address", node]
        pid = os.posix_spawn(command[0], command, os.environ, file_actions=streams, setsid=True)
        order["outposts"].append({"pid": pid, "node": node})
    save(f"gang-{order['id']}", order)


def survey(request):
    return {"nodes": [{"count": len(NODES), "cpus": 4, "memory_gib": 2}]}


def place(order):
    if has("refuse"):
        return {"refused": "no such account"}
    if not has(f"gang-{order['id']}"):
        save(f"gang-{order['id']}", order)
        if not has("busy"):
            start_outposts(order)
    return {}


def sighting(gang):
    if has(f"say-{gang}"):
        return load(f"say-{gang}")
    if not has(f"gang-{gang}"):
        return {"state": "unknown"}
    order = load(f"gang-{gang}")
    if "outposts" not in order:
        if has("busy"):
            return {"state": "waiting", "reason": "all its nodes are busy"}
        start_outposts(order)
        return {"state": "placed"}
    for post, outpost in enumerate(order["outposts"]):
        if not is_alive(outpost):
            return {"state": "lost", "reason": "its outpost has exited", "post": post}
    return {"state": "placed"}


def look(request):
    return {"states": {gang["id"]: sighting(gang["id"]) for gang in request["gangs"]}}


def end(request):
    """What runs on a lost node cannot be killed."""
    if has(f"gang-{request['id']}"):
        for outpost in load(f"gang-{request['id']}").get("outposts", []):
            if is_alive(outpost) and not has(f"lost-{outpost['node']}"):
                os.kill(outpost["pid"], SIGKILL)
        os.remove(f"{STATE}/gang-{request['id']}")
    return {}


def hold(request):
    save("pools", request["pools"])
    said = {"state": "placed"}
    if has("busy"):
        said = {"state": "waiting", "reason": "all its nodes are busy"}
    if has("refuse"):
        said = {"state": "failed", "reason": "no such account"}
    return {"states": {pool["id"]: said for pool in request["pools"]}}


def diagnose(request):
    import subprocess

    command = [request["program"], "outpost", "--diagnose"]
    return {
        "findings": json.loads(subprocess.check_output(command, input=request["ticket"].encode()))
    }


if has("unreachable"):
    print(json.dumps({"unreachable": "its manager is down"}))
else:
    print(json.dumps(globals()[VERB](json.load(sys.stdin))))
