"""Checks the Vulkan backend for exactness, and times it beside the CPU backend and PyTorch.

It needs a built `timely-knn`, NumPy and PyTorch, and no network. It stops after five minutes at most.
Our time is the whole job for one slide of a full window: reading, matching, expiry and answers.
PyTorch's is less: the upload of the slide, one f32 matrix product, and top-k on that slide alone.
"""

import argparse
import csv
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch  # type: ignore[import-not-found, unused-ignore]
from vector_job import Job, K, Matrix, embeddings

SECONDS_ALLOWED = 290
TARGET = 2.0
QUERIES_COMPARED = 1_000
QUERIES_RECOMPUTED = 100


def check_exactness(job: Job, points: Matrix, queries: Matrix) -> None:
    """Compares every change for some queries with the CPU's, and the whole job's last answers with NumPy's."""
    np.save(job.folder / "few.npy", queries[:QUERIES_COMPARED])
    changes = job.run("vulkan", "few.npy", "changes")[0]
    if len(changes) < 2 or changes != job.run("cpu", "few.npy", "changes")[0]:
        sys.exit("NOT EXACT: the changes differ between the backends.")
    print(f"Exact: {len(changes) - 1:,} changes are the same bytes on both backends.")

    answers: dict[int, list[tuple[int, float]]] = {}
    for row in csv.DictReader(job.run("vulkan", "queries.npy", "final")[0]):
        answers.setdefault(int(row["query"]), []).append((int(row["point"]), float(row["distance"])))
    first_live = len(points) - job.window
    sample = np.unique(np.linspace(0, len(queries) - 1, QUERIES_RECOMPUTED, dtype=int))
    live, asked = points[first_live:].astype(np.float64), queries[sample].astype(np.float64)
    norms = np.outer(np.linalg.norm(asked, axis=1), np.linalg.norm(live, axis=1))
    for query, distances in zip(sample.tolist(), 1 - asked @ live.T / norms, strict=True):
        nearest = np.argsort(distances, kind="stable")[:K]
        found = answers.get(query, [])
        same_points = [point for point, _ in found] == (nearest + first_live).tolist()
        if not same_points or not np.allclose([d for _, d in found], distances[nearest], rtol=0, atol=1e-12):
            sys.exit(f"NOT EXACT: query {query} has {found}, and NumPy finds {nearest + first_live}.")
    print(f"Exact: the last answers of {len(sample)} of the {len(queries):,} queries are NumPy's, in f64.")


def torch_seconds_per_slide(points: Matrix, queries: Matrix, slide: int, device: str) -> float:
    """The median over the slides. The queries stay on the device, and so do the results."""
    torch.set_float32_matmul_precision("highest")
    standing = torch.from_numpy(queries).to(device)
    times = []
    for arrivals in torch.split(torch.from_numpy(points), slide):
        start = time.perf_counter()
        best = (standing @ arrivals.to(device).T).topk(min(K, len(arrivals)))
        best.values[0, 0].item()  # Waits for the device.
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--binary", type=Path, default=Path("target/release/timely-knn"), help="the program")
    parser.add_argument("--queries", type=int, default=100_000, help="standing queries")
    parser.add_argument("--dimensions", type=int, default=384, help="of each vector")
    parser.add_argument("--window", type=int, default=200_000, help="live points")
    parser.add_argument("--slide", type=int, default=2_000, help="points in a slide")
    parser.add_argument("--slides", type=int, default=30, help="slides timed once the window is full")
    threads = f"--threads {min(os.cpu_count() or 1, 16)}"
    parser.add_argument("--flags", default=threads, help="for both backends, as in --flags='-w 2'")
    parser.add_argument("--device", type=int, help="its number in `timely-knn devices`, if not the first that works")
    parser.add_argument("--torch-device", default="cuda", help="where PyTorch runs")
    options = parser.parse_args()
    if min(options.queries, options.dimensions, options.slide) < 1 or options.slides < 2:
        parser.error("the sizes must be positive, and --slides at least 2")
    if options.window < options.slide or options.window % options.slide:
        parser.error("--window must be a multiple of --slide")
    if not options.binary.is_file():
        parser.error(f"{options.binary} is missing: run `cargo build --release`, or name it with --binary")
    if options.torch_device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device: name another with --torch-device")
    return options


def main() -> None:
    options, deadline = arguments(), time.monotonic() + SECONDS_ALLOWED
    binary = options.binary.resolve()
    devices = subprocess.run([binary, "devices"], capture_output=True, text=True, check=False)
    usable = [line for line in devices.stdout.splitlines() if "passed the self-test" in line]
    flags = shlex.split(options.flags)
    if options.device is not None:
        usable = [line for line in usable if f": device {options.device}, " in line]
        flags += ["--device", str(options.device)]
    if not usable:
        sys.exit(f"No such Vulkan device works:\n{devices.stdout}{devices.stderr}")
    print(f"Vulkan: {usable[0]}\nPyTorch {torch.__version__} on {options.torch_device}")
    print(f"{options.queries:,} queries of {options.dimensions} dimensions, cosine, k = {K},", end=" ")
    print(f"a window of {options.window:,} in slides of {options.slide:,}, {options.flags}")

    rows = embeddings(options.queries + options.window + options.slides * options.slide, options.dimensions)
    queries, points = rows[: options.queries], rows[options.queries :]
    with tempfile.TemporaryDirectory() as folder:
        job = Job(binary, Path(folder), options.window, options.slide, flags, deadline)
        np.save(job.folder / "points.npy", points)
        np.save(job.folder / "queries.npy", queries)

        def report(name: str, seconds: float) -> None:
            rate = options.queries * options.slide / seconds / 1e9
            print(f"{name:<8}{seconds * 1e3:10.2f} ms a slide{rate:10.3f} billion pairs/s", flush=True)

        check_exactness(job, points, queries)
        peer = torch_seconds_per_slide(points[options.window :], queries, options.slide, options.torch_device)
        report("PyTorch", peer)
        vulkan, vulkan_counts = job.seconds_per_slide("vulkan")
        report("Vulkan", vulkan)
        cpu, cpu_counts = job.seconds_per_slide("cpu")
        report("CPU", cpu)
    if vulkan_counts != cpu_counts:
        sys.exit("NOT EXACT: the counts of changes differ between the backends.")
    print(f"Vulkan runs at {cpu / vulkan:.2f}x the CPU backend and {peer / vulkan:.2f}x PyTorch.")
    if "software device" in usable[0] or options.torch_device == "cpu":
        print("These are not GPU figures, and say nothing about the target.")
    else:
        verdict = "met" if peer >= TARGET * vulkan else "missed"
        print(f"The target of {TARGET:g}x PyTorch is {verdict} at these sizes.")


if __name__ == "__main__":
    main()
