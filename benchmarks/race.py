"""Contenders take turns, each in a process of its own, so that all meet the same noise."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field

PEER_PYTHON = ".venv-peers/bin/python"
TUNED_ALLOCATOR = (
    "glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:"
    "glibc.malloc.trim_threshold=2147483647:glibc.malloc.hugetlb=1"
)
ROUNDS = 5
# Some machines set these, which hold NumPy to the kernels of an older processor.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


@dataclass
class Outcome:
    values: list[float] = field(default_factory=list)
    peak_mb: float = 0
    own_mb: float = 0  # above the bare import

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __format__(self, spec: str) -> str:
        spread = (max(self.values) - min(self.values)) / 2 / self.median
        return f"{self.median:{spec}} ±{spread:.0%}"


def command_for(side: str, job: dict) -> list[str]:
    python = PEER_PYTHON if side == "torch_peer" else sys.executable
    return [python, "-m", f"benchmarks.{side}", json.dumps(job)]


def race(job: dict, contenders: list[tuple[str, str]]) -> dict[tuple[str, str], Outcome]:
    """The rates of each (module, mode) on one job."""
    processes = {}
    for side, mode in contenders:
        env = os.environ | ({"GLIBC_TUNABLES": TUNED_ALLOCATOR} if "allocator" in mode else {})
        processes[side, mode] = subprocess.Popen(
            command_for(side, job | {"mode": mode.removesuffix(", earlier")}),
            env=env,
            cwd=job["earlier"] if mode.endswith("earlier") else None,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )

    def report(process: subprocess.Popen) -> dict:
        if not (line := process.stdout.readline()):
            raise subprocess.CalledProcessError(process.wait(), process.args)
        return json.loads(line)

    outcomes = {name: Outcome() for name in processes}
    try:
        for process in processes.values():
            report(process)  # it has warmed up
        for _ in range(ROUNDS):
            for name, process in processes.items():
                process.stdin.write(b"\n")
                figures, outcome = report(process), outcomes[name]
                outcome.values.append(figures["rate"])
                outcome.peak_mb, outcome.own_mb = figures["peak"], figures["own"]
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
    return outcomes


def seconds_until(command: list[str], ready: str | None = None) -> float:
    """From launch to the first line of output that starts with `ready`, or to the end."""
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        for line in process.stdout:
            if ready is not None and line.startswith(ready):
                process.kill()
                return time.perf_counter() - began
    if process.returncode or ready is not None:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - began
