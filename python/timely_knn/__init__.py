"""Continuous, exact nearest-neighbour and range queries over streams.

>>> import timely_knn as tk
>>> engine = tk.Engine("euclidean", window=60)
>>> _ = engine.watch(["dock"], [[0, 0]], k=1)
>>> engine.push([[3, 4], [9, 9]], ids=["ada", "bea"], time=10)
Changes, 1 row
time  query  point  distance  diff
  10   dock    ada       5.0     1
"""

from ._engine import Engine
from ._native import VERSION
from ._results import Answers, Changes, Points, Scores

__all__ = ["Answers", "Changes", "Engine", "Points", "Scores"]
__version__ = VERSION
