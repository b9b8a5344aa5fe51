"""The synthetic estuary as a record. `python -m reefcast_trainer.synthetic OUT.csv` writes two years of it."""

import sys
from pathlib import Path

import numpy as np

from reefcast.core.series import HourlySeries
from reefcast.plain_csv import write_plain_csv
from reefcast.simulator.estuary import estuary

_END_HOUR = int(np.datetime64("2026-06-01T00", "h").astype(int))


def synthetic_record(days: int, seed: int = 0) -> HourlySeries:
    hours = np.arange(_END_HOUR - 24 * days, _END_HOUR)
    return HourlySeries(hours, estuary(hours, seed))


if __name__ == "__main__":
    write_plain_csv(Path(sys.argv[1]), synthetic_record(days=730))
