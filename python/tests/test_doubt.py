"""What an input declares is believed, and what is in doubt is refused."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shapely

import timely_knn as tk

BOX = shapely.box(16, 48, 17, 49)


def geoarrow(kind, cells, stored=None, **metadata):
    array = pa.array(cells, stored)
    extension = {"ARROW:extension:name": f"geoarrow.{kind}", "ARROW:extension:metadata": json.dumps(metadata)}
    return pa.table([array], schema=pa.schema([pa.field("geometry", array.type, metadata=extension)]))


def test_columns_go_by_the_names_of_the_first_table(tmp_path):
    engine = tk.Engine()
    engine.push(pd.DataFrame({"a": [0, 10], "b": [10, 0]}))
    engine.save(tmp_path / "state")
    engine = tk.Engine.load(tmp_path / "state")
    for place in (pl.DataFrame({"b": [10], "a": [0]}), {"b": 10, "a": 0}, [{"b": 10, "a": 0}]):
        assert engine.search(place, k=1).point.tolist() == [0]
    with pytest.raises(ValueError, match="height"):
        engine.search({"a": 0, "height": 10})


def test_degrees_are_known_by_their_names():
    engine = tk.Engine("haversine")
    engine.push({"gpsLon": [11], "gpsLat": [60]})
    assert round(engine.search({"latitude": 60, "longitude": 10}).distance[0] / 1000) == 56
    with pytest.raises(ValueError, match="haversine"):
        tk.Engine().push({"lat": [60], "lon": [11]})


@pytest.mark.parametrize(
    "table",
    [
        geoarrow("point", [[11, 60]], pa.list_(pa.float64(), 2)),
        geoarrow("point", [{"x": 11.0, "y": 60.0}]),
        geoarrow("wkb", [shapely.Point(11, 60).wkb], crs="OGC:CRS84"),
        geoarrow("wkt", ["POINT (11 60)"]),
    ],
)
def test_geoarrow_has_the_longitude_first(table):
    engine = tk.Engine("haversine")
    engine.push(table)
    assert round(engine.search([60, 10]).distance[0] / 1000) == 56


def test_what_geoarrow_declares_is_believed():
    engine = tk.Engine("haversine")
    engine.push([[48.5, 16.5], [16.5, 48.5]])
    rings = geoarrow("polygon", [[list(BOX.exterior.coords)]], pa.list_(pa.list_(pa.list_(pa.float64(), 2))))
    assert engine.search(rings).point.tolist() == engine.search(geoarrow("wkb", [BOX.wkb])).point.tolist() == [0]
    for metadata, words in [({"edges": "spherical"}, "spherical"), ({"crs": "EPSG:3857"}, "3857")]:
        with pytest.raises(ValueError, match=words):
            engine.search(geoarrow("wkb", [BOX.wkb], **metadata))
    plane = tk.Engine()
    plane.push(geoarrow("wkt", ["POINT (1 2)"], crs="EPSG:32632"))
    with pytest.raises(ValueError, match="32633.*32632"):
        plane.search(geoarrow("wkt", ["POINT (1 2)"], crs="EPSG:32633"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"positions": [[48, 16]] * 2, "radius": [5, None]}, "row 1: .* needs a radius"),
        ({"positions": [shapely.Point(16, 48), BOX]}, "row 0: .* needs a radius"),
        ({"positions": [BOX, shapely.LineString(BOX.exterior)]}, "row 1: a line"),
        ({"positions": [BOX, shapely.box(-170, 0, 170, 1)]}, "row 1: .* antimeridian"),
        ({"ids": ["a", "a"]}, "row 1: .* twice"),
        ({"where": "seets > 2"}, "seats"),
        ({"where": "seats > '01/02/2024'"}, "two ways"),
    ],
)
def test_a_query_in_doubt_is_refused(arguments, words):
    engine = tk.Engine("haversine")
    engine.push([[48, 16]], attributes={"seats": 4})
    with pytest.raises(ValueError, match=words):
        engine.watch(**{"ids": ["a", "b"], "positions": [[48, 16]] * 2, **arguments})
    assert len(engine.search([48, 16], where='"seets" IS NULL AND alarm IS NULL')) == 1


def test_hashes_that_may_be_decimal_are_refused():
    with pytest.raises(ValueError, match="decimal"):
        tk.Engine("hamming").push(["1234", "9876"])
    tk.Engine("hamming").push(["0x1234", "0x9876"])


def test_groups_keep_every_digit_and_no_needless_zero():
    tenants = [decimal.Decimal(10**20 + number) for number in range(3)] + [decimal.Decimal(7)]
    engine = tk.Engine()
    engine.push(np.zeros((4, 1)), group=pa.array(tenants, pa.decimal128(30, 2)))
    assert engine.search([[0], [0]], group=[str(10**20 + 1), "7.0"]).point.tolist() == [1, 3]


def test_results_of_one_engine_can_be_joined():
    engine, noon = tk.Engine(window=datetime.timedelta(hours=1)), datetime.datetime(2024, 3, 1, 12, tzinfo=datetime.UTC)
    results = [engine.watch(["q"], [[0]]), engine.push([[1]], ids=["p"], time=noon)]
    assert pa.concat_tables(map(pa.table, results)).to_pydict()["time"] == [noon] == [engine.time]
    assert pl.concat(map(pl.DataFrame, results))["point"].to_list() == ["p"]


def test_chunks_may_differ_in_their_dictionaries_and_booleans_are_positions():
    small = pa.dictionary(pa.int8(), pa.string())
    ids = pa.chunked_array([pa.array([f"{chunk}{row}" for row in range(100)]).cast(small) for chunk in "ab"])
    engine = tk.Engine("hamming")
    engine.push(pl.DataFrame({"a": [False] * 199 + [True], "b": [True] * 200}), ids=ids)
    assert engine.search(pl.DataFrame({"b": [True], "a": [True]}), k=1).point.tolist() == ["b99"]
