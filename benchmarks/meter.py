"""The contender's end of a race: work for a turn, report the rate, and wait for the next turn."""

import json
import os
import sys
import time
from pathlib import Path

TURN_SECONDS = 1.5


def memory_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


class Meter:
    """Make it straight after importing the framework, whose memory is not counted."""

    def __init__(self) -> None:
        self.job = json.loads(sys.argv[1])
        self._imported_mb = memory_mb("VmRSS")
        self._warm_up = 2
        self._work, self._began = 0.0, 0.0

    def did(self, work: float) -> None:
        """Call after each piece of work. It ends the process when the race is over."""
        self._work += work
        self._warm_up -= 1
        elapsed = time.perf_counter() - self._began
        if self._warm_up == 0 or (self._warm_up < 0 and elapsed >= TURN_SECONDS):
            peak = memory_mb("VmHWM")
            report = {"rate": self._work / elapsed, "peak": peak, "own": peak - self._imported_mb}
            print(json.dumps(report), flush=True)
            if not sys.stdin.readline():
                os._exit(0)
            self._work, self._began = 0.0, time.perf_counter()
