"""Classifies a stream one row at a time, beside river's exact classifier. It needs `pip install river`."""

import time
from collections.abc import Callable

import numpy as np
from river import neighbors

import timely_knn as tk

ROWS, DIMENSIONS, K = 6_000, 9, 5


def rate(classify_then_learn: Callable[[int], object]) -> tuple[float, list[object]]:
    start = time.perf_counter()
    votes = [classify_then_learn(row) for row in range(ROWS)]
    return ROWS / (time.perf_counter() - start), votes


def compare(window: int) -> None:
    places = np.random.default_rng(0).random((ROWS, DIMENSIONS))
    labels = [int(total > DIMENSIONS / 2) for total in places.sum(axis=1)]
    records = [dict(enumerate(place)) for place in places.tolist()]
    engine = tk.Engine("euclidean", dimensions=DIMENSIONS, last=window)
    peer = neighbors.KNNClassifier(K, engine=neighbors.LazySearch(window), weighted=False)

    def ours(row: int) -> object:
        return engine.search_then_push(places[row], K, attributes={"label": labels[row]}, vote="label").vote[0]

    def theirs(row: int) -> object:
        vote = peer.predict_one(records[row])
        peer.learn_one(records[row], labels[row])
        return vote

    (our_rate, our_votes), (their_rate, their_votes) = rate(ours), rate(theirs)
    assert our_votes[K:] == their_votes[K:]
    print(f"a window of {window:,}: {our_rate:,.0f} rows/s, and river {their_rate:,.0f}, with the same votes")


if __name__ == "__main__":
    for size in (50, 200, 1_000):
        compare(size)
