"""A bad call says what is wrong, and changes nothing."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from oracle import rows

import timely_knn as tk

TWO = [[1, 1], [2, 2]]
BAD_CALLS = [
    ("row 2.*not finite", lambda e: e.push([*TWO, [np.nan, 0]], time=60, attributes={"a": 1}, group="g")),
    ("row 1.*not finite", lambda e: e.push(np.ma.masked_equal(TWO, 2))),
    ("row 1.*not finite", lambda e: e.search_then_push(pa.array([[1, 1], [1, None]]))),
    ("row 0.*3 dimensions, not 2", lambda e: e.push([[1, 2, 3]])),
    ("row 1.*1 dimensions, not 2", lambda e: e.push([[1, 2], [3]])),
    ("row 1.*missing", lambda e: e.push(pa.array([[1, 2], None]))),
    ("row 1.*'x'", lambda e: e.push([[1, 2], ["x", 2]])),
    (r"shape \(1, 2, 2\)", lambda e: e.push([TWO])),
    ("complex", lambda e: e.push(np.array(TWO, complex))),
    ("numbers", lambda e: e.push(pd.DataFrame({"a": [1], "b": ["x"]}))),
    ("position", lambda e: e.push(None)),
    ("row 0: the time 49 .* 50", lambda e: e.push(TWO, time=49)),
    ("row 1: the time 60 .* 61", lambda e: e.push(TWO, time=[61, 60])),
    ("row 1.*60.5", lambda e: e.push(TWO, time=[60, 60.5])),
    ("row 0: time", lambda e: e.advance(2**70)),
    ("row 0: time", lambda e: e.advance("2024-01-01")),
    ("counts in integers", lambda e: e.advance(datetime.datetime(2024, 1, 1))),
    ("time has 1 values, for 2 rows", lambda e: e.push(TWO, time=[60])),
    ("ids has 3 values, for 2 rows", lambda e: e.push(TWO, ids=[1, 2, 3])),
    ("row 1: ids", lambda e: e.push(TWO, ids=[1, "a"])),
    ("row 1: ids", lambda e: e.push(TWO, ids=["a", 1])),
    ("row 0: ids", lambda e: e.push(TWO, ids=np.array([1.5, 2]))),
    ("row 1.*missing", lambda e: e.push(TWO, ids=pa.array([1, None]))),
    ("row 1.*missing", lambda e: e.push(TWO, ids=pd.Series([1, None]))),
    ("so far are integers, and these are texts", lambda e: e.push(TWO, ids=["a", "b"])),
    ("so far are integers", lambda e: e.delete("0")),
    ("row 1", lambda e: e.watch(["a", "\ud800"], TWO)),
    ("'a' has 1 values, for 2 rows", lambda e: e.push(TWO, attributes={"a": [1]})),
    ("attributes must be", lambda e: e.push(TWO, attributes=[1, 2])),
    ("group has 1 values", lambda e: e.push(TWO, group=["a"])),
    ("table for a group", lambda e: e.push(TWO, group=[("a", 1), ("b", 2)])),
    ("are bytes", lambda e: e.push(TWO, ids=pa.array([b"a", b"b"]))),
    ("k is", lambda e: e.search(TWO, k=10**400)),
    ("row 1: k is 0", lambda e: e.watch([1, 2], TWO, k=[1, 0])),
    ("k is 2.5", lambda e: e.search(TWO, k=2.5)),
    ("k is .* to 10000000", lambda e: e.search_then_push(TWO, k=10**9, time=60)),
    ("k must be a number", lambda e: e.search(TWO, k="3")),
    ("row 1: the radius", lambda e: e.watch([1, 2], TWO, radius=[1, -1])),
    ("radius is not a number", lambda e: e.search(TWO, radius=np.nan)),
    ("row 1: where.*<HERE>", lambda e: e.watch([1, 2], TWO, where=["a", "a >"])),
    ("query.mots", lambda e: e.watch([1, 2], TWO, where="a < query.mots", attributes={"most": 1})),
    ("row 0: only a query", lambda e: e.push([shapely.box(0, 0, 1, 1)])),
    ("row 1.*empty", lambda e: e.watch([1, 2], [shapely.Point(0, 0), shapely.Polygon()], k=1)),
    ("row 0.*GeometryCollection", lambda e: e.watch(1, shapely.GeometryCollection([shapely.Point(0, 0)]))),
    ("row 0.*coordinates", lambda e: e.watch(1, {"type": "Polygon", "coordinates": [[1, 2]]})),
    ("extra must be bytes", lambda e: e.save("nowhere", extra="text")),
]


@pytest.mark.parametrize(("message", "call"), BAD_CALLS, ids=range(len(BAD_CALLS)))
def test_a_bad_call_changes_nothing(message, call):
    engine = tk.Engine(window=100)
    engine.watch([0], [[0, 0]])
    engine.push([[1, 1]], time=50)
    with pytest.raises(ValueError, match=message):
        call(engine)
    assert rows(engine.push([[3, 3]]), "time", "query", "point") == [(50, 0, 1)]
    assert engine.answer(0).point.tolist() == [0, 1]


def test_a_bad_first_call_settles_nothing():
    engine = tk.Engine("cosine")
    with pytest.raises(ValueError, match="row 0: a zero vector"):
        engine.push([[0, 0, 0]], ids=["a"], time=datetime.datetime(2024, 1, 1))
    engine.push([[1, 0]], time=3)
    assert engine.search([1, 0]).point.tolist() == [0]


@pytest.mark.parametrize(
    ("message", "settings"),
    [
        ("euclidean, manhattan", {"metric": "euclidian"}),
        ("dimensions", {"dimensions": 0}),
        ("65536", {"dimensions": 10**6}),
        ("haversine cannot have 3", {"metric": "haversine", "dimensions": 3}),
        ("positive width", {"window": 0}),
        ("window must be", {"window": "5m"}),
        ("window must be", {"window": np.timedelta64(1, "M")}),
        ("292 years", {"window": datetime.timedelta.max}),
        ("not both", {"window": 1, "last": 1}),
        ("last must be", {"last": -1}),
        ("1024", {"workers": 5000}),
        ("auto, cpu, vulkan", {"backend": "cuda"}),
        ("case", {"metric": "osa", "fold": "upper"}),
        ("fold", {"fold": "case"}),
        ("margin", {"exit_margin": -1}),
        ("emit='events'", {"dwell": 1, "emit": "changes"}),
        ("counts in integers", {"window": 5, "dwell": datetime.timedelta(1)}),
    ],
)
def test_bad_settings(message, settings):
    with pytest.raises(ValueError, match=message):
        tk.Engine(**settings)


def test_bad_datetimes():
    engine = tk.Engine(window=datetime.timedelta(1))
    for message, time in [
        ("need a time", None),
        ("counts in datetimes", 5),
        ("row 1: the time is missing", np.array(["2024", "NaT"], "M8[s]")),
        ("row 1.*9999.*1678 to 2261", [datetime.date(2024, 1, 1), datetime.date(9999, 1, 1)]),
        ("row 1: the time 2023-01-01.*2024-01-01", np.array(["2024", "2023"], "M8[D]")),
    ]:
        with pytest.raises(ValueError, match=message):
            engine.push(TWO, time=time)


def test_alerts_take_only_a_k_that_is_asked_for():
    engine = tk.Engine(dwell=5)
    with pytest.raises(ValueError, match="row 0.*no k"):
        engine.watch([0], [[0, 0]])
    engine.watch([0], [[0, 0]], k=1)
    assert list(engine.push([[1, 1]]).event) == ["enter"] and len(engine.advance(9)) == 0


def test_an_unknown_query_is_a_key_error():
    engine = tk.Engine()
    engine.watch([0], [[0, 0]])
    for call in (lambda: engine.answer(1), lambda: engine.answer("0"), lambda: engine.unwatch([0, 1])):
        with pytest.raises(KeyError):
            call()
    assert len(engine.push([[1, 1]])) == 1 == len(engine.unwatch(0))
    assert len(engine.delete([99])) == 0
