"""Seeded embeddings, and standing queries over them through the command line."""

import csv
import shlex
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

K = 10


def embeddings(count: int, dimensions: int) -> Matrix:
    """Seeded unit vectors around 300 topics, whose later dimensions matter less, as a text model's do."""
    rng = np.random.default_rng(1)
    topics = rng.standard_normal((300, dimensions), dtype=np.float32)
    rows = rng.standard_normal((count, dimensions), dtype=np.float32)
    rows += topics[rng.integers(len(topics), size=count)] / 2
    rows /= np.cbrt(np.arange(1, dimensions + 1, dtype=np.float32))
    rows = rows @ np.linalg.qr(rng.standard_normal((dimensions, dimensions)))[0].astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows


@dataclass
class Job:
    """Standing queries over one stream, through the command line."""

    binary: Path
    folder: Path
    window: int
    slide: int
    flags: list[str]
    deadline: float

    def run(self, backend: str, queries: str, emit: str) -> tuple[list[str], list[float]]:
        """Gives the lines of output, and when each arrived."""
        command = [str(self.binary), "watch", "--points", "points.npy", "--queries", queries, "--metric", "cosine"]
        command += ["-k", str(K), "--last", str(self.window), "--slide", str(self.slide)]
        command += ["--backend", backend, "--emit", emit, *self.flags]
        lines, arrivals = [], []
        log = self.folder / "stderr.txt"
        with (
            log.open("w") as errors,
            subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
        ):
            timer = threading.Timer(self.deadline - time.monotonic(), process.kill)
            timer.daemon = True
            timer.start()
            for line in process.stdout or ():
                lines.append(line)
                arrivals.append(time.monotonic())
        timer.cancel()
        if time.monotonic() >= self.deadline:
            sys.exit(f"Out of time on the {backend} backend. Lower --queries or --window.")
        # After a failure of the device the output is still right, but it is no longer the device's.
        if process.returncode != 0 or "GPU failed" in log.read_text():
            sys.exit(f"{shlex.join(command)} failed:\n{log.read_text()}")
        return lines, arrivals

    def seconds_per_slide(self, backend: str) -> tuple[float, list[str]]:
        """The mean over the slides after the window has filled, and the counts of changes."""
        lines, arrivals = self.run(backend, "queries.npy", "counts")
        ticks = [(int(row["time"]), arrival) for row, arrival in zip(csv.DictReader(lines), arrivals[1:], strict=True)]
        (first, start), *_, (last, end) = (tick for tick in ticks if tick[0] >= self.window)
        return (end - start) * self.slide / (last - first), lines
