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
    engine, plain = (tk.Engine("euclidean", dimensions=DIMENSIONS, last=window) for _ in range(2))
    peer = neighbors.KNNClassifier(K, engine=neighbors.LazySearch(window), weighted=False)

    def in_one_call(row: int) -> object:
        return engine.search_then_push(places[row], K, attributes={"label": labels[row]}, vote="label").vote[0]

    def in_two_calls(row: int) -> object:
        near = plain.search(places[row], K).point.tolist()
        plain.push(places[row])
        return int(2 * sum(labels[point] for point in near) > K)

    def theirs(row: int) -> object:
        vote = peer.predict_one(records[row])
        peer.learn_one(records[row], labels[row])
        return vote

    (one, one_votes), (two, two_votes), (river, votes) = map(rate, (in_one_call, in_two_calls, theirs))
    assert one_votes[K:] == two_votes[K:] == votes[K:]
    print(f"a window of {window:,}, in rows/s: {one:,.0f} in one call, {two:,.0f} in two, and river {river:,.0f}")


if __name__ == "__main__":
    for size in (50, 200, 500, 1_000, 5_000):
        compare(size)
