"""Answers and changes against brute force."""

import os

import numpy as np
import pytest
import shapely
from oracle import DISTANCES, nearest, replay, rows

import timely_knn as tk


def positions(metric, rng, count):
    if metric in ("levenshtein", "osa"):
        return ["".join(rng.choice(list("abcñ"), rng.integers(0, 7))) for _ in range(count)]
    if metric == "jaccard":
        return [" ".join(rng.choice(list("abcdefgh"), rng.integers(1, 6))) for _ in range(count)]
    if metric == "hamming":
        return rng.integers(0, 256, (count, 5), np.uint8)
    return rng.uniform(-80, 80, (count, 2 if metric == "haversine" else 10))


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("metric", DISTANCES)
def test_every_metric_agrees_with_brute_force(metric, workers, rng):
    points, asked = positions(metric, rng, 150), positions(metric, rng, 6)
    engine = tk.Engine(metric, last=60, workers=workers)
    held = replay({}, engine.watch(range(6), asked, k=4))
    for start in range(0, 150, 50):
        replay(held, engine.push(points[start : start + 50]))
    found = engine.search(asked, k=4)
    for query in range(6):
        ids, distances = nearest(metric, asked[query], {row: points[row] for row in range(90, 150)}, 4)
        answer = engine.answer(query)
        assert answer.point.tolist() == ids == found.point[found.query == query].tolist()
        assert answer.distance == pytest.approx(distances)
        assert {point: held[query, point] for point in ids} == dict(rows(answer, "point", "distance"))
    assert len(held) == 24


def test_ties_go_by_id_and_not_by_arrival():
    for ids in (["9", "10", "zoe", "Émile", "a much longer name than most"], [0, 5, 2**62, -3], [7, 2**63, 2**64 - 1]):
        engine = tk.Engine()
        engine.push([[1, 1]] * len(ids), ids=ids[::-1])
        assert engine.search([[0, 0]]).point.tolist() == ids


def test_texts_can_be_folded():
    engine = tk.Engine("levenshtein", fold="case,accents")
    engine.push(["INÉS", "Ines S"])
    assert engine.search("ines").distance.tolist() == [0, 2]


def test_each_query_has_its_own_limit():
    engine = tk.Engine(dimensions=1)
    engine.push(np.arange(20))
    found = engine.search([0, 0, 0, 0], k=[2, None, 5, 10], radius=[None, 2, 3, np.nan])
    assert np.bincount(found.query).tolist() == [2, 3, 4, 10]


def test_searches_beyond_one_round_keep_their_row_numbers():
    engine = tk.Engine(dimensions=1)
    engine.push([0, 2500])
    assert rows(engine.search(np.arange(2600), radius=0), "query", "point") == [(0, 0), (2500, 1)]


def test_groups_compare_as_text_in_every_column():
    engine = tk.Engine(dimensions=1)
    engine.push([1, 2, 3], group=[1, 2, 1])
    engine.push([4, 5], group={"a": ["x", "xy"], "b": ["yz", "z"]})
    engine.push([6])
    for group, points in [(1, [0, 2]), (2.0, [1]), ("2", [1]), ({"a": "xy", "b": "z"}, [4]), (None, [5])]:
        assert engine.search([0], group=group).point.tolist() == points


def test_conditions_read_attributes_of_any_type_and_the_id():
    engine = tk.Engine(dimensions=1)
    engine.push([0])
    attributes = {
        "Free": np.array([True, False, True]),
        "price": np.array([0.1, 2.5, np.nan], "f4"),
        "day": np.array(["2024-03-01", "2024-02-01", "NaT"], "M8[D]"),
        "meta": [{"lang": "en"}, None, {"lang": "de"}],
        "fleet": "north",
        "embedding": np.ones((3, 4)),
    }
    engine.push([1, 2, 3], attributes=attributes)
    for where, points in {
        "free": [1, 3],
        "price = 0.1": [1],
        "price IS NULL": [0, 3],
        "day >= '2024-03-01'": [1],
        "meta.lang <> 'en'": [3],
        "fleet = 'north' AND id > 1": [2, 3],
        "id = query.id": [0],
        "": [0, 1, 2, 3],
    }.items():
        assert engine.search([0], where=where).point.tolist() == points, where
    engine.watch(["a", "b"], [0, 0], where=["price < query.most", None], attributes=[{"most": 1}, {}])
    assert (engine.answer("a").point.tolist(), len(engine.answer("b"))) == ([1], 4)


def test_shapes_have_the_longitude_first():
    engine = tk.Engine("haversine")
    engine.push([[50, 10], [50.5, 10.5], [10, 50]])
    engine.push([shapely.Point(10.9, 50.9)])
    ring = shapely.box(9, 49, 11, 51).difference(shapely.box(10.4, 50.4, 10.6, 50.6))
    route = {"type": "Feature", "geometry": {"type": "LineString", "coordinates": [[49, 10, 3], [51, 10, 3]]}}
    engine.watch(["ring", "route", "spot"], [ring, route, shapely.Point(10.5, 50.5)], k=[None, 1, 1])
    assert [engine.answer(name).point.tolist() for name in ("ring", "route", "spot")] == [[0, 3], [2], [1]]


def test_shapes_on_the_plane_agree_with_shapely(rng):
    points, engine = rng.uniform(-3, 3, (200, 2)), tk.Engine()
    engine.push(points)
    shapes = [
        shapely.MultiPolygon([shapely.box(0, 0, 1, 2), shapely.box(-2, -2, -1, 0)]),
        shapely.multipoints(points[:3]),
    ]
    found = engine.search([*shapes, shapely.MultiLineString([[(0, 0), (1, 2)], [(2, 0), (3, 0)]])], radius=0.5)
    for query, shape in enumerate(shapes):
        true = np.flatnonzero(shapely.distance(shape, shapely.points(points)) <= 0.5)
        assert sorted(found.point[found.query == query]) == true.tolist()
    assert (found.query == 2).any()


def test_events_have_causes():
    engine = tk.Engine(dimensions=1, window=10, emit="events")
    engine.watch("q", [0], k=1)
    events = engine.push([5, 4, 3], ids=[0, 0, 1], time=[1, 2, 3])
    assert rows(events, "time", "point", "event", "cause") == [
        (1, 0, "enter", "new"),
        (3, 0, "exit", "others"),
        (3, 1, "enter", "new"),
    ]
    assert rows(engine.delete(1), "point", "diff", "cause") == [(1, -1, "deleted"), (0, 1, "others")]
    assert rows(engine.advance(99), "time", "cause") == [(12, "expired")]


def test_alerts_have_margins_and_dwell_times():
    engine = tk.Engine(dimensions=1, exit_margin=10, dwell=60)
    engine.watch("dock", [0], radius=100)
    events = engine.push([99, 101, 99, 108, 130], ids=["van"] * 5, time=[10, 20, 30, 40, 90])
    assert rows(events, "time", "event", "cause") == [(10, "enter", "new"), (70, "dwell", None), (90, "exit", "moved")]


@pytest.mark.parametrize("calls", [1, 7])
def test_each_row_scores_against_the_rows_before_it(calls, rng):
    readings, engine = rng.standard_normal((300, 9)), tk.Engine(last=40)
    engine.watch("q", [readings[-1]], k=1)
    scores = [engine.search_then_push(part, k=3) for part in np.array_split(readings, calls)]
    before = (dict(enumerate(readings[max(0, row - 40) : row])) for row in range(300))
    true = [nearest("euclidean", at, live, 3)[1] for at, live in zip(readings, before, strict=True)]
    assert np.concatenate([part.kth_distance for part in scores]) == pytest.approx(
        [(d + [np.inf] * 3)[2] for d in true]
    )
    assert scores[0].found[:5].tolist() == [0, 1, 2, 3, 3] and scores[0].query[:3].tolist() == [1, 2, 2]
    assert rows(scores[-1].changes, "point", "distance", "diff")[-1] == (299, 0, 1)


def test_scores_follow_time_and_conditions():
    engine = tk.Engine(dimensions=1, window=5)
    users = {"user": ["a", "b", "b", "b"]}
    scores = engine.search_then_push([0, 1, 3, 7], k=1, time=[0, 1, 4, 5], where="user <> query.user", attributes=users)
    assert scores.kth_distance.tolist() == [np.inf, 1, 3, np.inf]


def test_an_engine_grows_without_a_trace(rng):
    """Each step needs a richer layout, and the window, the answers and the numbering carry over."""
    points = rng.standard_normal((40, 6)).astype("f4").astype("f8")
    points[20:] += 1e-11
    engine = tk.Engine(last=25, workers=2)
    held = replay({}, engine.watch([0], [np.zeros(6)], k=30))
    replay(held, engine.push(points[:20].astype("f4")))
    replay(held, engine.push(points[20:30]))
    replay(held, engine.push(points[30:35], attributes={"a": 1}))
    replay(held, engine.push(points[35:], group="other"))
    assert sorted(point for _, point in held) == list(range(15, 35))
    assert engine.search(points[20].astype("f4"), k=1).distance == pytest.approx([6**0.5 * 1e-11], rel=1e-3)


def test_dwell_times_run_on_when_an_engine_grows():
    engine = tk.Engine(dwell=10, window=20)
    engine.watch([0], [[0, 0]], radius=1)
    engine.push([[0, 0]], time=0)
    assert len(engine.watch([1], [shapely.box(5, 5, 6, 6)], group="g", where="a", time=5)) == 0
    assert rows(engine.advance(99), "time", "event") == [(10, "dwell"), (20, "exit")]


def test_the_vulkan_backend_gives_the_same_changes(rng):
    points, results = rng.standard_normal((400, 32)).astype("f4"), []
    for backend in ("cpu", "vulkan"):
        try:
            engine = tk.Engine("cosine", dimensions=32, backend=backend)
        except ValueError as error:
            if "TIMELY_KNN_REQUIRE_VULKAN" in os.environ:
                raise
            pytest.skip(str(error))
        engine.watch(range(50), points[:50], k=3)
        results.append([rows(engine.push(part), "query", "point", "distance") for part in np.split(points[50:], 2)])
    assert results[0] == results[1] and results[0][1]
