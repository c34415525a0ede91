"""Alerts when a van enters a depot, stays for ten minutes, or leaves, from a DataFrame of noisy fixes."""

from datetime import timedelta

import numpy as np
import pandas as pd

import timely_knn as tk

# GeoJSON has the longitude first. A Shapely polygon would do as well.
DEPOT = {"type": "Polygon", "coordinates": [[(4.89, 52.37), (4.90, 52.37), (4.90, 52.38), (4.89, 52.38)]]}

# One van parks right on the depot's edge for half an hour, and the other drives straight through.
rng, minutes = np.random.default_rng(0), np.arange(60)
routes = {"parks": np.interp(minutes, [0, 15, 45, 59], [4.87, 4.89, 4.89, 4.87]), "passes": 4.87 + minutes * 0.0015}
times = pd.date_range("2026-03-02 08:00", periods=60, freq="min", tz="UTC")
fixes = pd.concat(
    pd.DataFrame({"time": times, "van": van, "lat": 52.375, "lon": route + rng.normal(0, 0.0001, 60)})
    for van, route in routes.items()
).sort_values("time")

with tk.Engine("haversine", window=timedelta(minutes=5), exit_margin=50, dwell=timedelta(minutes=10)) as engine:
    engine.watch(["depot"], [DEPOT])
    alerts = engine.push(fixes[["lat", "lon"]], ids=fixes["van"], time=fixes["time"])

print(alerts.to_pandas()[["time", "point", "event", "query"]].to_string(index=False))
