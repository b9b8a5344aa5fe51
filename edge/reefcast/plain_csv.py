"""Writing the plain CSV, of `time` and a column per variable; and the raw one, with a row for each value."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.flags import words_of
from reefcast.core.reading import Reading
from reefcast.core.series import HourlySeries
from reefcast.core.times import iso
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.durable import replacing

Row = Sequence[object]
_RAW_HEADER = "time,time_trusted,reading_id,boot,instrument,channel,value,unit,flag,reasons,origin"


def hour_labels(hours: Array) -> Array:
    """ISO 8601 times, in the shape of `hours`."""
    labels: Array = np.datetime_as_string(hours.astype("datetime64[h]"), unit="s", timezone="UTC")
    return labels


def plain_rows(series: HourlySeries, names: Sequence[str]) -> Iterator[Sequence[str]]:
    """The header, and then each hour that has a value. A column with none is left out."""
    hours, values = series
    kept = ~np.isnan(values).all(axis=1)
    filled = np.flatnonzero(~np.isnan(values).all(axis=0)).tolist()
    columns = [hour_labels(hours[kept]).tolist()]
    for column in filled:
        # Sondes repeat a few thousand values, so each is formatted once.
        distinct, where = np.unique(values[kept, column], return_inverse=True)
        texts = ["" if np.isnan(value) else f"{value + 0:.8g}" for value in distinct]
        columns.append(np.array(texts, object)[where].tolist())
    yield ["time", *(names[column] for column in filled)]
    yield from zip(*columns)


def write_plain_csv(path: Path, series: HourlySeries, names: Sequence[str] = FORECAST_VARIABLES) -> None:
    with replacing(path) as draft:
        draft.write_text("\n".join(map(",".join, plain_rows(series, names))) + "\n")


def raw_rows(readings: Iterable[Reading]) -> Iterator[Row]:
    yield _RAW_HEADER.split(",")
    for reading in readings:
        stamp = reading.stamp
        where = iso(stamp.utc_s), stamp.trusted, as_text(reading.id), stamp.boot, as_text(reading.instrument)
        for name, each in reading.values.items():
            reasons = " ".join(words_of(each.reasons))
            origin = "derived" if each.derived else "measured"
            yield [*where, as_text(name), each.value, as_text(each.unit), each.flag, reasons, origin]


def weather_beside(path: Path) -> Path:
    """Where the weather goes that belongs to a record of water."""
    return path.with_name(f"{path.stem}.weather.csv")


def as_text(cell: str) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
