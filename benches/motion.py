"""What looking ahead and crossings cost, in processor time of the whole binary on one worker.

Usage: python benches/motion.py BINARY
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

OBJECTS, TICKS, PERIOD = 50_000, 80, 10
HORIZON, RADIUS, TOP_SPEED = 20, 0.002, 5e-4
FENCES = 10_000


def write_fleet(path: Path, absurd_share: float) -> None:
    """Each object goes straight through the unit square, and reports once in a period. Some claim 100 times their speed."""
    rng, rows = np.random.default_rng(1), np.arange(OBJECTS * TICKS // PERIOD)
    ids, ticks = rows % OBJECTS, rows * PERIOD // OBJECTS
    headings, speeds = rng.uniform(0, 2 * np.pi, OBJECTS), TOP_SPEED * np.sqrt(rng.random(OBJECTS))
    velocities = (speeds * [np.cos(headings), np.sin(headings)]).T[ids]
    places = rng.random((OBJECTS, 2))[ids] + ticks[:, None] * velocities
    velocities[rng.random(len(rows)) < absurd_share] *= 100
    table = np.column_stack([ids, ticks, places, velocities])
    np.savetxt(path, table, ["%d"] * 2 + ["%.8f"] * 4, ",", header="id,time,x,y,vx,vy", comments="")


def seconds(folder: Path, flags: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [str(Path(sys.argv[1]).resolve()), "watch", "--window", str(PERIOD + 1), *flags.split()]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report(name: str, ours: float, twin: str, theirs: float) -> None:
    print(f"{name}: {ours:.2f} s, {ours / theirs:.2f}x the {theirs:.2f} s of {twin}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_fleet(folder / "fleet.csv", 0)
        write_fleet(folder / "absurd.csv", 0.001)
        centres = np.random.default_rng(2).random((FENCES, 2))
        np.savetxt(folder / "fences.csv", centres, delimiter=",", header="x,y", comments="")

        join = "--self --emit counts --points"
        look = f"--radius {RADIUS} --velocity vx,vy --ahead {HORIZON}"
        # Both may head straight for each other, and one's fix may be a period old.
        safe = RADIUS + TOP_SPEED * (2 * HORIZON + PERIOD)
        ahead = seconds(folder, f"{join} fleet.csv {look}")
        report("looking ahead", ahead, "a safe radius", seconds(folder, f"{join} fleet.csv --radius {safe}"))
        report("one absurd speed in 1,000", seconds(folder, f"{join} absurd.csv {look}"), "none", ahead)
        fences = f"--points fleet.csv --queries fences.csv --radius {RADIUS} --emit events"
        report("crossings", seconds(folder, f"{fences} --crossings"), "a run without", seconds(folder, fences))


if __name__ == "__main__":
    main()
