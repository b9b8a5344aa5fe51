"""Writing the plain CSV: `time` and a column per variable."""

from pathlib import Path

import numpy as np

from reefcast.durable import replacing
from reefcast.variables import VARIABLES, Array, present


def hour_labels(hours: Array) -> Array:
    labels: Array = np.datetime_as_string(hours.astype("datetime64[h]"), unit="s", timezone="UTC")
    return labels


def write_plain_csv(path: Path, hours: Array, values: Array) -> None:
    kept = ~np.isnan(values).all(axis=1)
    columns = [hour_labels(hours[kept]).tolist()]
    for variable in present(values):
        # Sondes repeat a few thousand values, so each is formatted once.
        distinct, where = np.unique(values[kept, variable], return_inverse=True)
        texts = ["" if np.isnan(value) else f"{value + 0:.8g}" for value in distinct]
        columns.append(np.array(texts, object)[where].tolist())
    header = ",".join(["time", *(VARIABLES[variable] for variable in present(values))])
    with replacing(path) as draft:
        draft.write_text("\n".join([header, *map(",".join, zip(*columns))]) + "\n")
