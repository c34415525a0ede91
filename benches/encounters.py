"""How well warnings match the encounters in a real AIS file, with and without looking ahead.

Usage: python benches/encounters.py BINARY FILE. The file has the columns of MarineCadastre.gov's, and an hour or so.
"""

import io
import subprocess
import sys
from typing import Any

import numpy as np
import pandas as pd

RADIUS, LEAST_KNOTS, WINDOW = 200, 3, 600
METRES_PER_DEGREE = 111_195
# Two ships' ids, and the first and last second of a stretch of time.
Stretch = tuple[int, int, float, float]


def under_way(path: str) -> Any:
    """Moored ships lie beside each other all day. Some exports give a course above 204.7 less 409.6."""
    fixes = pd.read_csv(path).query(f"{LEAST_KNOTS} <= SOG < 100")
    fixes["COG"] = (fixes["COG"] + 409.6 * (fixes["COG"] < 0)).round(1)
    fixes["second"] = seconds(fixes["BaseDateTime"])
    return fixes[fixes["COG"] < 360].sort_values("second", kind="stable")


def seconds(stamps: Any) -> Any:
    return (pd.to_datetime(stamps, utc=True, format="ISO8601") - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def encounters(fixes: Any) -> list[Stretch]:
    """Each ship goes straight between its fixes, unless those are more than a window apart."""
    clock, tracks = np.arange(fixes["second"].min(), fixes["second"].max() + 1), {}
    eastward = np.cos(np.radians(fixes["LAT"].mean()))
    for ship, own in fixes.groupby("MMSI"):
        times = own["second"].to_numpy()
        gaps = np.diff([-np.inf, *times, np.inf])[np.searchsorted(times, clock)]
        places = np.interp(clock, times, own["LAT"] + 1j * eastward * own["LON"])
        tracks[ship] = np.where(gaps <= WINDOW, METRES_PER_DEGREE * places, np.nan)
    found: list[Stretch] = []
    for a, b in ((a, b) for a in tracks for b in tracks if a < b):
        edges = np.flatnonzero(np.diff(np.abs(tracks[a] - tracks[b]) <= RADIUS, prepend=False, append=False))
        found += [(a, b, clock[start], clock[end - 1]) for start, end in edges.reshape(-1, 2)]
    return found


def warnings(fixes: Any, flags: str) -> list[Stretch]:
    line = f"watch --points - --id MMSI --time BaseDateTime --window {WINDOW}s --self --radius {RADIUS}m --emit events"
    command = [sys.argv[1], *line.split(), *flags.split()]
    printed = subprocess.run(command, input=fixes.to_csv(index=False), capture_output=True, text=True, check=True)
    rows, found = pd.read_csv(io.StringIO(printed.stdout)).query("query < point"), []
    for (a, b), own in rows.groupby(["query", "point"]):
        times = [*seconds(own["time"]), fixes["second"].max()]
        found += [(a, b, start, end) for start, end in zip(times[::2], times[1::2], strict=False)]
    return found


def main() -> None:
    fixes = under_way(sys.argv[2])
    real = encounters(fixes)
    print(f"{fixes['MMSI'].nunique()} ships, {len(fixes)} fixes, {len(real)} encounters")
    stated = "--speed SOG --course COG --speed-unit kn"
    for flags in ("", *(f"--ahead {minutes}m {stated}" for minutes in (1, 2, 5, 10))):
        warned = warnings(fixes, flags)
        meets = np.array([[w[:2] == e[:2] and w[2] <= e[3] and w[3] >= e[2] for w in warned] for e in real])
        leads = [e[2] - warned[row.argmax()][2] for e, row in zip(real, meets, strict=True) if row.any()]
        print(
            f"{flags[:11] or 'last fixes'}: {len(leads)} caught, a median of {np.median(leads):.0f} s early; "
            f"{(~meets.any(axis=0)).sum()} of {len(warned)} warnings came to nothing"
        )


if __name__ == "__main__":
    main()
