"""Measures the host's share of a slide on the Vulkan backend, as CPU time, which leaves out the wait for the device.

Lavapipe will do, since its threads are not counted. It needs Linux, a built `timely-knn` and NumPy.
"""

import argparse
import contextlib
import csv
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from vector_job import Job, embeddings

WORKER = "timely:work"


def nanoseconds_by_name(process: int) -> Counter[str]:
    """The CPU time of the host's threads so far. The one that drives the device for a worker bears that worker's name."""
    times: Counter[str] = Counter()
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{process}/task").iterdir():
            if not (name := (thread / "comm").read_text()).startswith("llvmpipe"):
                times[name] += int((thread / "schedstat").read_text().split()[0])
    return times


def milliseconds_per_slide(job: Job, first: int, last: int) -> dict[str, float]:
    """For each name of a thread, the mean over the slides between two numbers of points."""
    samples: list[Counter[str]] = []
    lines, _ = job.run("vulkan", "queries.npy", "counts", lambda process: samples.append(nanoseconds_by_name(process)))
    ticks = zip((int(row["time"]) for row in csv.DictReader(lines)), samples[1:], strict=True)
    (start, before), *_, (end, after) = (tick for tick in ticks if first <= tick[0] <= last)
    return {name: spent / 1e6 * job.slide / (end - start) for name, spent in (after - before).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--binary", type=Path, default=Path("target/release/timely-knn"), help="the program")
    parser.add_argument("--queries", type=int, default=10_000, help="standing queries")
    parser.add_argument("--slide", type=int, default=1_000, help="points in a slide, a twentieth of the window")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2], help="each is one run")
    options = parser.parse_args()
    # Ten slides are timed once the window is full. Four more keep the threads alive for the last reading.
    window, first, last, total = (slides * options.slide for slides in (20, 22, 32, 36))
    rows = embeddings(options.queries + total, 384)
    print(f"{options.queries:,} queries of 384 dimensions, a window of {window:,} in slides of {options.slide:,}")
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "queries.npy", rows[: options.queries])
        np.save(Path(folder) / "points.npy", rows[options.queries :])
        for workers in options.workers:
            flags, deadline = ["-w", str(workers)], time.monotonic() + 1800
            job = Job(options.binary.resolve(), Path(folder), window, options.slide, flags, deadline)
            times = milliseconds_per_slide(job, first, last)
            busiest = max(spent for name, spent in times.items() if name.startswith(WORKER))
            print(f"-w {workers}: {busiest:.1f} ms a slide on the busiest worker, {sum(times.values()):.1f} in all")


if __name__ == "__main__":
    main()
