"""Times hashes beside FAISS and texts beside RapidFuzz, on one core, and checks that they find the same distances.

Usage: python benches/spaces.py BINARY [WORD_LIST]. The word list has a word on each line, in UTF-8.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

K, QUERIES, WINDOW, SLIDE, SLIDES = 10, 10_000, 30_000, 1_000, 90


def best_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def report(scenario: str, ours: float, peer: str, theirs: float, same: bool) -> None:
    if not same:
        sys.exit(f"{scenario}: {peer} has other answers")
    print(f"{scenario}\n  timely-knn: {ours * 1e3:.1f}ms")
    print(f"  {peer}: best {theirs * 1e3:.1f}ms, {theirs / ours:.1f}x ours, the same answers")


def answers(command: list[str]) -> NDArray[np.float64]:
    """The query, point and distance of each row."""
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return np.loadtxt(lines, delimiter=",", skiprows=1, usecols=(1, 3, 4), ndmin=2)


def hashes(binary: str) -> None:
    """Our time is the whole binary for one slide of a full window. FAISS's is its search of the new slide alone."""
    rng = np.random.default_rng(1)
    points, queries = (
        rng.integers(256, size=(rows, 32), dtype=np.uint8) for rows in (WINDOW + SLIDES * SLIDE, QUERIES)
    )
    np.save("points.npy", points)
    np.save("queries.npy", queries)
    command = [binary, "watch", "--points", "points.npy", "--queries", "queries.npy", "--metric", "hamming"]
    command += ["-k", str(K), "--last", str(WINDOW), "--slide", str(SLIDE), "--emit"]
    with subprocess.Popen([*command, "counts"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        arrivals = {line.split(b",")[0]: time.perf_counter() for line in process.stdout or ()}
    ours = (arrivals[b"%d" % len(points)] - arrivals[b"%d" % WINDOW]) / SLIDES
    theirs = best_seconds(lambda: faiss.knn_hamming(queries, points[-SLIDE:], K))
    expected = faiss.knn_hamming(queries, points[-WINDOW:], K)[0].ravel()
    report("hashes", ours, "FAISS", theirs, np.array_equal(answers([*command, "final"])[:, 2], expected))


def texts(binary: str, scenario: str, stored: list[str], asked: list[str], radius: int) -> None:
    """Our time is the whole process, with reading and printing. RapidFuzz's is its table of distances."""
    Path("points.txt").write_text("\n".join(stored), "utf-8")
    Path("queries.txt").write_text("\n".join(asked), "utf-8")
    command = [binary, "search", "--points", "points.txt", "--queries", "queries.txt", "--radius", str(radius)]

    def table() -> NDArray[np.uint8]:
        return np.asarray(cdist(asked, stored, scorer=Levenshtein.distance, score_cutoff=radius, dtype=np.uint8))

    distances = table()
    expected = {(query, point, distances[query, point]) for query, point in np.argwhere(distances <= radius)}
    ours = best_seconds(lambda: subprocess.run(command, capture_output=True, check=True))
    report(scenario, ours, "RapidFuzz", best_seconds(table), set(map(tuple, answers(command))) == expected)


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    faiss.omp_set_num_threads(1)
    binary, lists = str(Path(sys.argv[1]).resolve()), [Path(name).read_text("utf-8").split() for name in sys.argv[2:]]
    lines = [bytes(row).decode() for row in np.random.default_rng(2).integers(97, 123, (30_000, 200), np.uint8)]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        hashes(binary)
        texts(binary, "long strings", lines, [f"{line[:50]}{line[51:150]}!{line[150:]}" for line in lines[::30]], 3)
        for words in lists:
            texts(binary, "words", words[: len(words) * 9 // 10], words[len(words) * 9 // 10 :], 2)


if __name__ == "__main__":
    main()
