"""Scores each reading by how far it is from the 1,000 before it, and plots that: `anomalies.py [PICTURE.png]`."""

import sys

import numpy as np
from matplotlib.figure import Figure

import timely_knn as tk

# Two sensors that swing together. At each fault one has the wrong sign, though both stay in their usual range.
rng, phase = np.random.default_rng(0), np.arange(6_000) / 40
readings = np.column_stack([np.sin(phase), 2 * np.sin(phase)]) + rng.normal(0, 0.05, (6_000, 2))
readings[[2_200, 3_700, 5_100], 1] *= -1

with tk.Engine("euclidean", last=1_000) as engine:
    scores = engine.search_then_push(readings, k=5).kth_distance

# The first rows have too few before them to be judged.
scores[:250] = np.nan
unusual = np.flatnonzero(scores > 0.5)
print("Unusual readings:", unusual)

figure = Figure(figsize=(9, 4), layout="constrained")
above, below = figure.subplots(2, sharex=True)
above.plot(readings, linewidth=0.6)
above.set_ylabel("sensors")
below.plot(scores, linewidth=0.6, color="black")
below.plot(unusual, scores[unusual], "ro")
below.set(xlabel="reading", ylabel="distance to 5th nearest")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "anomalies.png")
