"""Keeps wrk asking an endpoint for predictions, and counts every request that fails."""

import contextlib
import json
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import wait_for

SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer %s"
local bodies, sent = {%s}, 0
function request()
  sent = sent + 1
  return wrk.format(nil, nil, nil, bodies[1 + sent %% #bodies])
end
function delay() return 2 end
function response(status, headers, body)
  local is_good = status == 200 and body:find('"predictions"', 1, true)
  io.stderr:write((is_good and "" or status .. " " .. body:gsub("\\n", " ")) .. "\\n")
end
function done(summary)
  local e = summary.errors
  print("LOST " .. (e.connect + e.read + e.write + e.timeout))
end
"""


@dataclass
class Load:
    answers: Path  # a line for each, which is empty if it was good
    lost: int | None = None  # requests that got no answer; known once it has ended

    def count(self):
        return self.answers.read_text().count("\n")

    def failures(self):
        return [line for line in self.answers.read_text().splitlines() if line]

    def flow(self, count=100):
        """Waits for that many more answers, and checks that none has failed so far."""
        goal = self.answers.stat().st_size + count
        wait_for(lambda: self.answers.stat().st_size >= goal, "wrk to be answered")
        assert self.failures()[:3] == []


@contextlib.contextmanager
def steady_load(endpoint, bodies, folder, connections=16):
    """Sends the bodies in turn until the block ends."""
    site, script, load = endpoint.site, folder / "load.lua", Load(folder / "answers")
    texts = ", ".join(f"[==[{json.dumps(body)}]==]" for body in bodies)
    script.write_text(SCRIPT % (site.token, texts))
    command = ["wrk", "-t1", f"-c{connections}", "-d10m", "--timeout", "60s", "-s", script]
    with load.answers.open("w") as answers:
        wrk = subprocess.Popen(
            [*command, f"{site.url}/v1/{endpoint.name}:predict"],
            stdout=subprocess.PIPE,
            stderr=answers,
            text=True,
        )
    try:
        load.flow()
        yield load
    finally:
        wrk.send_signal(signal.SIGINT)
        load.lost = int(wrk.communicate()[0].partition("LOST")[2])
