"""Closest approaches and crossings."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from shapely import LineString, box

import timely_knn as tk

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def test_a_ship_gets_its_time_of_arrival():
    engine = tk.Engine("haversine", ahead=timedelta(minutes=10), emit="events")
    engine.watch(["port"], [box(0.01, -1, 1, 1)], time=NOON)
    changes = engine.push([[0, 0]], ["ship"], NOON, speed=36, course=90, speed_unit="km/h")
    arrival = changes.to_pandas()["closest_at"][0] - NOON
    assert arrival.total_seconds() == pytest.approx(111.195, abs=0.01)
    assert engine.answer("port").closest_at[0] == changes.closest_at[0]
    left = engine.push([[0, 0]], ["ship"], NOON + timedelta(seconds=1), speed=0, course=0, speed_unit="kn")
    assert pa.table(left).select(["event", "closest_at"]).to_pylist() == [{"event": "exit", "closest_at": None}]


def test_a_velocity_that_is_not_stated_comes_from_the_fixes():
    engine = tk.Engine("euclidean", ahead=100)
    engine.push([[0, 3], [0, 4]], ["stated", "derived"], 0)
    engine.push([[2, 3], [2, 4]], ["stated", "derived"], 1, velocities=[[1, 0], [np.nan, np.nan]])
    engine.push([[2, 4]], ["derived"], 1)
    found = engine.search([[12, 0]], k=2)
    assert (list(found.distance), list(found.closest_at)) == ([3, 4], [11, 6])


def test_a_gate_is_crossed_on_a_side():
    engine = tk.Engine("euclidean", crossings=True)
    engine.watch(["gate"], [LineString([(0, 0), (0, 2)])])
    changes = engine.push([[-1, 1], [1, 1], [-1, 1]], ["van"] * 3, [0, 1, 2])
    assert (list(changes.event), list(changes.side)) == (["cross"] * 2, ["right", "left"])


@pytest.mark.parametrize(
    ("metric", "stated", "words"),
    [
        ("euclidean", {"velocities": [[np.inf, 0]]}, "row 0: velocities"),
        ("euclidean", {"velocities": [[1]]}, "shape"),
        ("euclidean", {"speed": 1, "course": 1, "speed_unit": "kn"}, "haversine"),
        ("haversine", {"speed": 1, "course": 1}, "all three"),
        ("haversine", {"speed": -1, "course": 1, "speed_unit": "kn"}, "row 0: speed"),
        ("haversine", {"speed": 1, "course": 511, "speed_unit": "kn"}, "row 0: course"),
        ("haversine", {"speed": 1, "course": 1, "speed_unit": "knots"}, "speed_unit"),
    ],
)
def test_a_bad_velocity_changes_nothing(metric, stated, words):
    engine = tk.Engine(metric, ahead=5)
    with pytest.raises(ValueError, match=words):
        engine.push([[0, 0]], **stated)
    assert len(engine) == 0


@pytest.mark.parametrize("names", [("y", "x"), ("vy", "vx"), ("Y_speed", "X_speed")])
def test_velocities_go_by_the_names_of_their_columns(names):
    engine = tk.Engine(ahead=10)
    engine.watch(["ahead", "aside"], [[10, 0], [0, 10]], radius=1)
    velocities = pa.table({names[0]: [0.0], names[1]: [1.0]})
    assert engine.push({"x": [0.0], "y": [0.0]}, velocities=velocities).query.tolist() == ["ahead"]
