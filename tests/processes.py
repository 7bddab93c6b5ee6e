"""Whether the stand-in for vLLM still runs."""

import subprocess
import time


def running(start):
    pids = ",".join(map(str, start["pids"]))
    states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True)
    return any(not state.startswith("Z") for state in states.stdout.split())


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()
