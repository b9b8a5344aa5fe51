"""What needs no model: the training mean, the usual value for the day of the year, and the value before."""

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.times import DAY_S
from reefcast_trainer.sst.grid import TIME, position_columns
from reefcast_trainer.sst.study import Study

NO_SKILL = "No skill (training mean)"
_MIN_SHARE = 0.5  # of the test rows, for which a baseline must have a value


def baselines(grid: pd.DataFrame, target: str, study: Study) -> dict[str, Array]:
    """By name, each one's predictions for the test rows; NaN where it has none."""
    train, test = study.train.predictors.index, study.test.predictors.index
    found = {NO_SKILL: np.full(len(test), study.train.target.mean())}
    if study.method != "by time":
        return found
    rows = grid.dropna(subset=[target, TIME])
    places = rows.groupby(position_columns(grid) or np.zeros(len(rows)), dropna=False).ngroup()
    table = pd.DataFrame({"place": places, "time": rows[TIME], "value": rows[target]})
    table["day"] = pd.to_datetime(table.time, unit="s").dt.day_of_year

    def at_test_rows(known: pd.DataFrame, key: str) -> Array:
        means = known.groupby(["place", key]).value.mean()
        return means.reindex(pd.MultiIndex.from_frame(table.loc[test, ["place", key]])).to_numpy(float)

    found["Day-of-year mean"] = at_test_rows(table.loc[train], "day")
    times_s = np.unique(table.time)
    if np.median(np.diff(times_s)) <= DAY_S:
        found["Yesterday's value"] = at_test_rows(table.assign(time=table.time + DAY_S), "time")
    else:
        following_s = np.append(times_s[1:], np.nan)[np.searchsorted(times_s, table.time)]
        found["The value before"] = at_test_rows(table.assign(time=following_s), "time")
    return {name: values for name, values in found.items() if np.mean(~np.isnan(values)) >= _MIN_SHARE}
