"""One-row requests over many connections, sent to a loopback server by `wrk`."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Any

CONNECTIONS = 32
SECONDS = 3
_REPORT = """
done = function(summary, latency)
  local errors = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
        errors.status + errors.timeout + errors.read)
end
"""


@dataclass(frozen=True)
class Load:
    per_second: float
    p99_milliseconds: float


def post_repeatedly(url: str, body: Any, script: str = "", seconds: int = SECONDS) -> Load:
    """`script` is further Lua, such as a `request` function that varies a header."""
    setup = (
        f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(body)}]==]\n'
        'wrk.headers["Content-Type"] = "application/json"\n'
    )
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        file.write(setup + script + _REPORT)
        file.flush()
        # By default an answer after 2 s counts as an error, and a slow peer gives some.
        limits = f"-c{CONNECTIONS}", f"-d{seconds}s", f"--timeout={seconds + 1}s"
        command = ["wrk", "-t1", *limits, "-s", file.name, url]
        rate, p99, errors = map(float, subprocess.check_output(command).split()[-3:])
    if errors:
        raise RuntimeError(f"{errors:.0f} requests to {url} failed")
    return Load(rate, p99)
