"""Self-joins, kept attributes, votes and means, followers, windows that change, and pickling."""

import copy
import pickle
from collections import Counter
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import timely_knn as tk


def nearest(places, at, k):
    return np.argsort(np.linalg.norm(places - at, axis=1), kind="stable")[:k]


def test_a_self_join_survives_pickling_and_a_smaller_window():
    places, held = np.random.default_rng(0).random((90, 5)), Counter()
    ids, sizes = [f"a point with the number {row}" for row in range(90)], np.arange(90) % 3

    def apply(changes):
        for query, point, diff in zip(changes.query, changes.point, changes.diff, strict=True):
            held[query, point] += diff

    engine = tk.Engine("euclidean", last=50, self_join={"k": 2, "where": "size = query.size"})
    apply(engine.push(places[:60], ids[:60], attributes={"size": sizes[:60]}))
    engine = pickle.loads(pickle.dumps(engine))
    apply(engine.push(places[60:], ids[60:], attributes={"size": sizes[60:]}))
    apply(engine.resize(last=30))
    assert len(engine.resize(last=80)) == 0
    assert len(copy.deepcopy(engine)) == 30
    expected = {
        (ids[row], ids[60 + row % 3 + 3 * other])
        for row in range(60, 90)
        for other in nearest(places[60 + row % 3 :: 3], places[row], 3)[1:]
    }
    assert set(+held) == expected
    assert {(ids[70], point) for point in engine.answer(ids[70]).point} < expected
    with pytest.raises(ValueError, match="self-join"):
        engine.watch(["q"], places[:1])
    with pytest.raises(ValueError, match="kind"):
        engine.resize(window=5)
    assert "last=80" in repr(engine)


@pytest.mark.parametrize("choices", [["a", "b", "c"], [7, -1, 2], [True, False], [0.5, 2.0]])
def test_votes_and_means_have_the_types_that_were_given(choices):
    rng = np.random.default_rng(1)
    places, labels, prices = rng.random((150, 2)), rng.choice(choices, 150), rng.random(150)
    prices[::4], engine, votes, means = np.nan, tk.Engine("euclidean", last=40), [], []
    for rows in np.split(np.arange(150), [1, 1, 2, 70]):
        columns = {"Label": labels[rows], "price": prices[rows]}
        scores = engine.search_then_push(places[rows], k=5, attributes=columns, vote="Label", mean="price")
        votes, means = votes + list(scores.vote), means + list(scores.mean)
    assert pd.isna(votes[0]) and np.isnan(means[0])
    for row in range(40, 150):
        near = row - 40 + nearest(places[row - 40 : row], places[row], 5)
        assert votes[row] == Counter(labels[near]).most_common(1)[0][0]
        assert means[row] == pytest.approx(pd.Series(prices[near]).mean(), nan_ok=True)
    found = engine.search(places[:2], k=3, keep=["label", "price"])
    assert list(found["point.label"]) == list(labels[found.point])
    assert pa.table(found).column_names == ["query", "point", "distance", "point.label", "point.price"]
    with pytest.raises(ValueError, match="lable"):
        engine.search(places[:1], keep="lable")


def test_the_live_points_are_a_table():
    engine = tk.Engine("euclidean", window=10)
    assert engine and len(engine) == len(engine.points()) == 0
    for time, name in enumerate("abc"):
        engine.push(pd.DataFrame({"x": [time], "y": [0.5]}), [name], 6 * time, {"seats": time})
    expected = {"point": ["b", "c"], "position.x": [1, 2], "position.y": [0.5, 0.5], "point.seats": [1, 2]}
    assert engine.points().to_pandas().to_dict("list") == pa.table(engine.points()).to_pydict() == expected
    assert engine.points().position.shape == (2, 2)


def test_a_follower_may_come_before_any_point():
    engine = tk.Engine("euclidean")
    assert len(engine.watch(["escort"], follow=["ship"], radius=2)) == 0
    assert list(engine.push([[0, 0, 0], [1, 0, 0], [9, 0, 0]], ["ship", "a", "b"]).point) == ["a"]
    engine = pickle.loads(pickle.dumps(engine))
    assert list(engine.push([[8, 0, 0]], ["ship"], attributes={"speed": 3}).point) == ["a", "b"]
    assert list(engine.delete(["ship"]).diff) == [-1]
    with pytest.raises(ValueError, match="row 1.*empty"):
        engine.watch(["q", "r"], follow=["a", ""])
    with pytest.raises(ValueError, match="either"):
        engine.watch(["q"], [[0, 0, 0]], follow=["a"])


def test_a_window_adapts_to_the_votes_however_the_rows_are_split():
    places = np.random.default_rng(2).random((1_200, 1))
    labels = np.where((places[:, 0] < 0.5) == (np.arange(1_200) < 900), "a", "b")

    def run(splits):
        engine, votes = tk.Engine("euclidean", last=1_000, adapt="label"), []
        for rows in np.split(np.arange(1_200), splits):
            votes += list(
                engine.search_then_push(places[rows], 3, attributes={"label": labels[rows]}, vote="label").vote
            )
            engine = pickle.loads(pickle.dumps(engine))
        return len(engine), votes

    size, votes = run([])
    assert size < 500 and (size, votes) == run([5, 910, 911])
    with pytest.raises(ValueError, match="needs numbers"):
        tk.Engine("euclidean", last=9, adapt="label").push([[0]], attributes={"label": "a"})
    with pytest.raises(ValueError, match="needs last"):
        tk.Engine("euclidean", adapt="label")


def test_a_warm_start_is_no_change():
    places = np.random.default_rng(3).random((900, 1))
    labels, engine = (places[:, 0] * 10).astype(int), tk.Engine("euclidean", last=1_000, adapt="label")
    engine.push(places[:600], attributes={"label": labels[:600]})
    engine.search_then_push(places[600:], k=3, attributes={"label": labels[600:]}, vote="label")
    assert len(engine) == 900


def test_large_integers_with_gaps_keep_their_digits():
    engine = tk.Engine("euclidean")
    engine.push([[0], [1]], attributes={"serial": pa.array([2**60 + 1, None])})
    assert list(engine.search([[0]], k=2, keep="serial")["point.serial"]) == [2**60 + 1, None]


def test_pushes_that_do_not_wait_are_seen_by_every_later_call():
    places, engine = np.random.default_rng(2).random((60, 3)), tk.Engine("euclidean", dimensions=3, last=20)
    for row in range(50):
        assert len(engine.push(places[row], time=row // 7)) == 0
        first = max(0, row - 19)
        if row % 3 == 0:
            assert list(engine.search(places[-1], k=4).point) == list(
                first + nearest(places[first : row + 1], places[-1], 4)
            )
        if row % 5 == 0:
            assert len(engine) == row + 1 - first
    engine.push(places[50], ids=49)
    assert len(engine.delete(49)) == 0
    engine.push(places[51], ids=51)
    assert list(pickle.loads(pickle.dumps(engine)).points().point) == [*range(32, 49), 51]
    engine.push(places[52], ids=52)
    assert list(engine.watch(0, places[52], k=1).point) == [52]
    assert list(engine.push(places[52], ids=5).point) == [52, 5]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.array([2**63 + 1, 5], "u8"), [2**63 + 1, 5]),
        ([3, None], [3, None]),
        ([True, False], [True, False]),
        (pa.array([False, None]), [False, None]),
        (np.array(["9999-12-31", "NaT"], "M8[D]"), [datetime(9999, 12, 31), None]),
        ([datetime(2026, 3, 1, 8), None], [datetime(2026, 3, 1, 8), None]),
        (["Ada", None], ["Ada", None]),
    ],
)
def test_kept_attributes_reach_arrow_as_they_were_given(given, expected):
    engine = tk.Engine()
    engine.push([[9]], attributes={"it": np.array([np.nan])})
    engine.push([[0], [1]], attributes={"it": given})
    table = pa.table(engine.search([[0]], k=2, keep=["it", "id"]))
    assert table["point.it"].to_pylist() == expected and table["point.id"].to_pylist() == [1, 2]


@pytest.mark.parametrize("is_self_join", [False, True])
def test_a_slip_in_a_condition_that_came_before_the_points_is_refused(is_self_join):
    engine = tk.Engine(self_join={"k": 1, "where": "prise < 5"} if is_self_join else None)
    if not is_self_join:
        engine.watch([0], [[0]], k=1, where="prise < 5")
    with pytest.raises(ValueError, match='write "price"'):
        engine.push([[0]], attributes={"price": [1]})
    assert len(engine) == 0 and len(engine.push([[0], [1]], attributes={"prise": [1, 9]})) == 1
