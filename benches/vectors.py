"""Times standing queries over embeddings beside FAISS, on one core, and checks that both find the same neighbours.

Our time is the whole binary for one slide of a full window. The peer's is for the new slide alone: the faster of FAISS's
searches and NumPy's bare product, since FAISS's own BLAS is several times too slow on some processors.

    vectors.py BINARY [UNIT_VECTORS.npy]

Without a file, the embeddings are synthetic. With one, every tenth row is a query, and the others go through a window of
5,000: first in the file's order, in which topics may drift, and then shuffled.
"""

import csv
import os
import sys
import tempfile
import time
import timeit
from pathlib import Path

import faiss
import numpy as np
from vector_job import Job, K, Matrix, embeddings

QUERIES, WINDOW, SLIDE, SLIDES = 10_000, 60_000, 1_000, 60
FILE_WINDOW = 5_000
# FAISS ranks in f32, so it may swap neighbours that are nearer to each other than this.
ROUNDING = 1e-5


def compare(name: str, points: Matrix, queries: Matrix, window: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(sys.argv[1]).resolve(), Path(folder), window, SLIDE, [], time.monotonic() + 600)
        np.save(job.folder / "points.npy", points)
        np.save(job.folder / "queries.npy", queries)
        ours = job.seconds_per_slide("cpu")[0]
        final = list(csv.DictReader(job.run("cpu", "queries.npy", "final")[0]))
    flat, slide = faiss.IndexFlatL2(queries.shape[1]), points[-SLIDE:]
    flat.add(queries)
    calls = [lambda: faiss.knn(queries, slide, K), lambda: flat.range_search(slide, 0.001), lambda: queries @ slide.T]
    theirs = min(min(timeit.repeat(call, number=1, repeat=5)) for call in calls)

    found = np.array([int(row["point"]) for row in final]).reshape(len(queries), K)
    expected = faiss.knn(queries, points[-window:], K)[1] + len(points) - window
    for query, rank in np.argwhere(found != expected):
        if abs(queries[query] @ (points[found[query, rank]] - points[expected[query, rank]])) > ROUNDING:
            sys.exit(f"FAISS has another answer to query {query}")
    print(f"{name}\n  timely-knn: mean {ours * 1e3:.1f}ms")
    print(f"  FAISS or NumPy: best {theirs * 1e3:.1f}ms, {theirs / ours:.1f}x ours, the same answers")


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    faiss.omp_set_num_threads(1)
    if len(sys.argv) == 2:
        rows = embeddings(QUERIES + WINDOW + SLIDES * SLIDE, 384)
        compare("embeddings", rows[QUERIES:], rows[:QUERIES], WINDOW)
        return
    rows = np.load(sys.argv[2]).astype(np.float32)
    points, queries = np.delete(rows, np.s_[::10], axis=0), rows[::10].copy()
    compare("embeddings in the file's order", points, queries, FILE_WINDOW)
    compare("embeddings shuffled", np.random.default_rng(1).permutation(points), queries, FILE_WINDOW)


if __name__ == "__main__":
    main()
