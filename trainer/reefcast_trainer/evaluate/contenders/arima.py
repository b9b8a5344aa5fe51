"""Section 5.2's ARIMA(2,0,2), fitted afresh on the 48 hours of each test window."""

import warnings

import numpy as np
from joblib import Parallel, delayed
from statsmodels.tsa.arima.model import ARIMA

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast_trainer.evaluate.benchmark_data import BenchmarkData, Entry


def _one(series: Array) -> Array:
    """Where there is nothing to fit or the fit fails, the last value."""
    try:
        with warnings.catch_warnings(action="ignore"):  # 48 points seldom converge cleanly
            found = np.asarray(ARIMA(series, order=(2, 0, 2)).fit(cov_type="none").forecast(HORIZON_HOURS))
    except np.linalg.LinAlgError:
        found = np.full(HORIZON_HOURS, np.nan)
    return np.where(np.isfinite(found), found, series[-1])


def forecast(data: BenchmarkData) -> Entry:
    past = data.pooled["test"].rows.swapaxes(1, 2).astype(float)
    found = Parallel(-1)(delayed(_one)(series) for window in past for series in window)
    return Entry(np.reshape(found, (*past.shape[:2], HORIZON_HOURS)).swapaxes(1, 2)[:, data.lead_slots])
