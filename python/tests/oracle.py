"""Brute force, which shares no logic with the package."""

import math

import numpy as np


def edits(a, b, swaps):
    table = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (a[i - 1] != b[j - 1]))
            if swaps and i > 1 and j > 1 and a[i - 1] == b[j - 2] and a[i - 2] == b[j - 1]:
                table[i][j] = min(table[i][j], table[i - 2][j - 2] + 1)
    return table[-1][-1]


def arc(a, b):
    (lat, lon), (other_lat, other_lon) = np.radians(a), np.radians(b)
    half = math.sin((lat - other_lat) / 2) ** 2
    half += math.cos(lat) * math.cos(other_lat) * math.sin((lon - other_lon) / 2) ** 2
    return 2 * 6_371_008.8 * math.asin(math.sqrt(half))


DISTANCES = {
    "euclidean": math.dist,
    "manhattan": lambda a, b: np.abs(a - b).sum(),
    "cosine": lambda a, b: 1 - a @ b / math.sqrt((a @ a) * (b @ b)),
    "dot": lambda a, b: -(a @ b),
    "haversine": arc,
    "levenshtein": lambda a, b: edits(a, b, swaps=False),
    "osa": lambda a, b: edits(a, b, swaps=True),
    "jaccard": lambda a, b: len({*a.split()} ^ {*b.split()}) / len({*a.split()} | {*b.split()}),
    "hamming": lambda a, b: np.unpackbits(a ^ b).sum(),
}


def nearest(metric, query, points, k):
    """`points` maps ids to positions. Gives the ids and the distances."""
    ranked = sorted((float(DISTANCES[metric](query, at)), point) for point, at in points.items())[:k]
    return [point for _, point in ranked], [distance for distance, _ in ranked]


def replay(held, changes):
    """Applies the rows in their own order."""
    for query, point, distance, diff in zip(changes.query, changes.point, changes.distance, changes.diff, strict=True):
        if diff > 0:
            assert (query, point) not in held
            held[query, point] = distance
        else:
            assert held.pop((query, point)) == distance
    return held


def rows(result, *names):
    return list(zip(*(getattr(result, name).tolist() for name in names), strict=True))
