"""Times the package beside the Rust `Engine`, and its anomaly scores beside a NumPy loop. It needs cargo."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import timely_knn as tk

TICKS = 60


def build_rust() -> str:
    manifest = str(Path(__file__).parents[1] / "Cargo.toml")
    command = ["cargo", "build", "--release", "--bench", "tick", "--manifest-path", manifest, "--message-format=json"]
    messages = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    return str(next(message["executable"] for message in messages if message.get("executable")))


def compare_ticks(name: str, rust: str, rows: NDArray[Any], queries: int, window: int, tick: int) -> None:
    """The two take turns at the same ticks, so that a busy moment slows both."""
    engine = tk.Engine("euclidean" if rows.shape[1] == 2 else "cosine", last=window)
    engine.push(rows[queries : queries + window], time=0)
    engine.watch(range(queries), rows[:queries], k=10)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        rows.tofile(file := Path(folder, "rows"))
        command = [rust, str(file), *map(str, (rows.shape[1], queries, window, tick))]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as peer:
            assert peer.stdin and peer.stdout
            for number, points in enumerate(np.split(rows[queries + window :], TICKS), 1):
                peer.stdin.write(b"\n")
                nanoseconds, changes = map(int, peer.stdout.readline().split())
                start = time.perf_counter()
                found = len(engine.push(points, time=number))
                ours.append(time.perf_counter() - start)
                theirs.append(nanoseconds / 1e9)
                if found != changes:
                    sys.exit(f"{name}: tick {number} has {found} changes in Python, and {changes} in Rust")
    python, native = statistics.median(ours), statistics.median(theirs)
    print(f"{name}: a tick takes {python * 1e3:.2f} ms, and {native * 1e3:.2f} ms in Rust: {python / native:.2f} times")


def time_one_row(rng: np.random.Generator) -> None:
    engine, times = tk.Engine("euclidean", last=10_000), []
    engine.push(rng.random((10_000, 2)), time=0)
    engine.watch(range(1_000), rng.random((1_000, 2)), k=10)
    for number, row in enumerate(rng.random((20_000, 1, 2)), 1):
        start = time.perf_counter()
        engine.push(row, time=number)
        times.append(time.perf_counter() - start)
    median, slow = np.percentile(times, [50, 99]) * 1e6
    print(f"one row: a push takes {median:.0f} µs, and {slow:.0f} µs at the 99th percentile")


def numpy_scores(readings: NDArray[np.float64]) -> NDArray[np.float64]:
    scores = np.full(len(readings), np.inf)
    for row in range(5, len(readings)):
        differences = readings[max(0, row - 1_000) : row] - readings[row]
        scores[row] = np.partition(np.einsum("ij,ij->i", differences, differences), 4)[4] ** 0.5
    return scores


def compare_scores(readings: NDArray[np.float64]) -> None:
    ours, theirs = [], []
    for _ in range(3):
        start = time.perf_counter()
        scores = tk.Engine("euclidean", last=1_000).search_then_push(readings, k=5).kth_distance
        middle = time.perf_counter()
        expected = numpy_scores(readings)
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
        if not np.allclose(scores, expected, rtol=1e-12):
            sys.exit("the scores are not NumPy's")
    times = f"{min(ours):.3f} s, and {min(theirs):.3f} s in NumPy: {min(theirs) / min(ours):.1f} times as fast"
    print(f"scores: {len(readings):,} readings take {times}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readings", help="a CSV with a header, whose first nine columns are scored; else random ones")
    parser.add_argument("--rust", help="benches/tick.rs, if it is built already")
    arguments = parser.parse_args()
    rust, rng = arguments.rust or build_rust(), np.random.default_rng(0)

    compare_ticks("plane", rust, rng.random((110_000 + TICKS * 10_000, 2)), 10_000, 100_000, 10_000)
    topics = rng.standard_normal((100, 384), np.float32)
    count = 21_000 + TICKS * 1_000
    embeddings = topics[rng.integers(100, size=count)] + rng.standard_normal((count, 384), np.float32)
    compare_ticks("embeddings", rust, embeddings, 1_000, 20_000, 1_000)
    time_one_row(rng)
    if arguments.readings:
        compare_scores(np.loadtxt(arguments.readings, delimiter=",", skiprows=1, usecols=range(9)))
    else:
        compare_scores(rng.standard_normal((50_000, 9)))


if __name__ == "__main__":
    main()
