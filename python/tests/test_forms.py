"""Data as people hold it, going in and coming out."""

import datetime
import doctest
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import rows

import timely_knn as tk

MATRIX = np.random.default_rng(1).integers(0, 99, (30, 4))
LISTS = pa.FixedSizeListArray.from_arrays(MATRIX.astype("f4").ravel(), 4)
NAMED = dict(zip("abcd", MATRIX.T, strict=True))
MATRICES = {
    "f2": MATRIX.astype("f2"),
    "u1": MATRIX.astype("u1"),
    "big-endian": MATRIX.astype(">f4"),
    "fortran": np.asfortranarray(MATRIX, "f8"),
    "strided": np.repeat(MATRIX.astype("f4"), 2, 0)[::2],
    "unaligned": np.frombuffer(b"x" + MATRIX.astype("f8").tobytes(), offset=1).reshape(30, 4),
    "structured": pd.DataFrame(NAMED).to_records(index=False),
    "lists": MATRIX.tolist(),
    "generator": None,
    "mapping": NAMED,
    "pandas": pd.DataFrame(MATRIX),
    "pandas nullable": pd.DataFrame(MATRIX, dtype="Int64"),
    "pandas of arrays": pd.Series(list(MATRIX)),
    "pandas frame of arrays": pd.DataFrame({"v": list(MATRIX)}),
    "pandas on arrow": pd.Series(LISTS, dtype=pd.ArrowDtype(LISTS.type)),
    "polars": pl.DataFrame(NAMED),
    "polars arrays": pl.Series(MATRIX),
    "polars lists": pl.Series(MATRIX.tolist()),
    "arrow table": pa.table(NAMED),
    "arrow chunks": pa.chunked_array([LISTS[:7], LISTS[7:]]),
    "arrow slice": pa.array([[1.0], *MATRIX.astype(float).tolist()])[1:],
}


@pytest.mark.parametrize("form", MATRICES)
def test_matrices(form):
    engine = tk.Engine()
    engine.push((row for row in MATRIX) if form == "generator" else MATRICES[form])
    assert rows(engine.search(MATRIX, k=1), "point", "distance") == [(row, 0) for row in range(30)]


WORDS = ["año", "", "a text that is longer than most"]
TEXTS = [
    WORDS,
    np.array(WORDS),
    np.array(WORDS, object),
    pd.Series(WORDS),
    pd.Series(WORDS, dtype="category"),
    pd.Index(WORDS),
    pl.Series(WORDS),
    pl.Series(WORDS, dtype=pl.Categorical),
    pa.array(WORDS).dictionary_encode(),
]


@pytest.mark.parametrize("texts", TEXTS, ids=lambda texts: type(texts).__name__)
def test_texts_as_positions_ids_groups_and_attributes(texts):
    engine = tk.Engine("levenshtein")
    engine.push(texts, ids=texts, group=texts, attributes={"word": texts})
    found = engine.search(WORDS, group=WORDS, where="word = id OR word IS NULL")
    assert rows(found, "point", "distance") == [(word, 0) for word in WORDS]


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, pa.table, lambda data: pd.DataFrame(data).convert_dtypes()]
)
def test_attribute_tables(frame):
    engine = tk.Engine(dimensions=1)
    stamps = [datetime.datetime(2024, 3, day, 12) for day in (1, 2, 3)]
    data = {"n": [1, None, 3], "on": [True, None, False], "at": stamps, "tags": [["a"], [], ["b"]], "s": [{"x": 1}] * 3}
    engine.push([0, 1, 2], attributes=frame(data))
    for where, points in {"n > 1": [2], "NOT on": [2], "at = '2024-03-02T12:00:00' AND s.x = 1": [1]}.items():
        assert engine.search([0], where=where).point.tolist() == points, where


def test_polars_columns_of_nothing_but_nulls():
    engine = tk.Engine("osa")
    engine.push(pd.DataFrame({"word": ["a"]}), attributes=pl.DataFrame({"price": [None]}), group=pl.Series([None]))
    assert len(engine.search("a", where="price IS NULL")) == 1


def test_hashes_in_every_form_are_the_same_bits():
    number = 0x0123456789ABCDEF
    raw = np.frombuffer(number.to_bytes(8, "big"), np.uint8)
    forms = [[number], np.array([[number]], "u8"), raw[None], [raw.tolist()], [raw.tobytes()], ["0x0123456789ABCDEF"]]
    forms += [np.unpackbits(raw).astype(bool)[None], pa.array([raw.tobytes()]), pl.Series([number], dtype=pl.UInt64)]
    engine = tk.Engine("hamming", dimensions=64)
    for form in forms:
        engine.push(form)
    assert engine.search("0123456789abcdee", k=99).distance.tolist() == [1] * len(forms)


@pytest.mark.parametrize("names", [("lon", "lat"), ("Pickup_Longitude", "pickup latitude"), ("x", "y")])
def test_latitudes_and_longitudes_go_by_name(names):
    engine = tk.Engine("haversine")
    engine.push(pd.DataFrame([[16.0, 48.0]], columns=names))
    engine.push(pd.DataFrame([[48.0, 16.0]], columns=names[::-1]))
    assert engine.search([48, 16]).distance.tolist() == [0, 0]


NOON = datetime.datetime(1965, 3, 1, 12)
IN_VIENNA = pd.Series([NOON + datetime.timedelta(hours=1)]).dt.tz_localize("Europe/Vienna")
NAIVE = [NOON, [NOON], np.datetime64(NOON, "h"), pd.Timestamp(NOON), pd.Series([NOON]), pl.Series([NOON])]
ZONED = [IN_VIENNA, pd.DatetimeIndex(IN_VIENNA), IN_VIENNA[0], IN_VIENNA[0].to_pydatetime(), pa.array(IN_VIENNA)]


@pytest.mark.parametrize(("time", "zone"), [(time, None) for time in NAIVE] + [(time, "UTC") for time in ZONED])
@pytest.mark.parametrize("window", [datetime.timedelta(minutes=5), np.timedelta64(5, "m"), pd.Timedelta("5min")])
def test_datetimes(time, zone, window):
    engine = tk.Engine(window=window)
    engine.watch(0, [[0, 0]])
    assert engine.push([[1, 1]], time=time).time == np.datetime64(NOON)
    assert engine.time == (NOON.replace(tzinfo=datetime.UTC) if zone else np.datetime64(NOON))
    assert len(engine.push([], time=NOON)) == len(engine.push([[1, 1]], ids=0, time=time)) == 0
    gone = engine.advance(datetime.date(1965, 3, 2))
    expected = pd.Timestamp("1965-03-01 12:05", tz=zone)
    assert gone.to_pandas().time[0] == expected == pa.table(gone)["time"][0].as_py()


def test_nanoseconds_are_kept():
    engine, time = tk.Engine(), pd.Timestamp("2024-01-01 00:00:00.000000007", tz="Asia/Tokyo")
    engine.advance(time)
    assert engine.time == time


def test_integer_times_may_be_negative_and_start_at_zero():
    engine = tk.Engine()
    engine.watch(0, [[0, 0]])
    assert engine.time is None and engine.push([[1, 1]], time=-5).time.tolist() == [-5]
    engine = tk.Engine(window=3)
    engine.watch(0, [[0, 0]])
    assert engine.push([[1, 1]]).time.tolist() == [0] and engine.advance(9.0).time.tolist() == [3]


def test_numbers_never_replace_a_point():
    engine = tk.Engine(dimensions=1)
    engine.push([0, 1])
    engine.push([2, 3], ids=[0, 7])
    engine.push([4])
    assert engine.search([0]).point.tolist() == [1, 0, 7, 8]


def test_results_cross_to_every_library_with_their_types_even_when_empty():
    engine = tk.Engine(dwell=0)
    engine.watch(["q"], [[0, 0]], radius=9)
    full, empty = engine.push([[3, 4]], ids=[2**64 - 1], time=1), engine.push([])
    expected = {"time": [1, 1], "query": ["q"] * 2, "point": [2**64 - 1] * 2, "distance": [5, 5], "diff": [1, 0]}
    expected |= {"event": ["enter", "dwell"], "cause": ["new", None]}
    assert pa.table(full).to_pydict() == expected == pl.DataFrame(full).to_dict(as_series=False)
    assert list(full.to_pandas()) == list(expected) == list(empty.to_pandas())
    assert (len(empty), pa.table(empty).schema) == (0, pa.table(full).schema)


def test_calls_with_no_rows():
    engine = tk.Engine("cosine")
    results = [
        engine.push(np.empty((0, 5)), ids=[], time=[]),
        engine.watch([], []),
        engine.delete([]),
        engine.search([]),
    ]
    assert [len(result) for result in results] == [0] * 4 and len(engine.search_then_push([]).kth_distance) == 0
    assert engine.push([], time=4) is not None and engine.time == 4


def test_reprs():
    assert doctest.testmod(tk) == (0, 4)
    with tk.Engine("cosine", dimensions=3, window=datetime.timedelta(seconds=60), workers=2) as engine:
        call = "Engine('cosine', dimensions=3, window=datetime.timedelta(seconds=60), workers=2)"
        assert repr(engine) == call
    assert repr(engine) == f"<closed {call}>"


def test_numpy_is_all_that_it_imports():
    code = """
import sys, timely_knn as tk
engine = tk.Engine()
engine.push([[1, 2]], ids=["a"], attributes={"b": [1.5]})
engine.search([0, 0]).__arrow_c_stream__()
assert not {"pandas", "pyarrow", "polars", "shapely"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
