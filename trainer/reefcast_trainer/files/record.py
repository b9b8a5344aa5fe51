"""From files to one site's hourly record."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reefcast.errors import UserError
from reefcast.quality.checks import LIMITS, check, usable
from reefcast.quality.hourly import hourly_values, hours_near
from reefcast.times import iso
from reefcast.variables import COUNT, HOUR_S, VARIABLES, Array
from reefcast_trainer.files.readings import NotWaterData, Readings, ReadOptions, read_table, station_key
from reefcast_trainer.files.sources import read_texts
from reefcast_trainer.files.table import find_tables

Say = Callable[[str], object]


class Record(NamedTuple):
    hours: Array  # ascending; absent hours are gaps
    values: Array  # hour, variable
    dropped: dict[str, int]

    def checked(self) -> "Record":
        """Without what the buoy's quality control would fail."""
        values = usable(self.values, check(self.hours * float(HOUR_S), self.values))
        failed = int(np.isnan(values).sum() - np.isnan(self.values).sum())
        return Record(self.hours, values, self.dropped | {"hourly values that failed quality control": failed})


def read_record(paths: Sequence[Path], options: ReadOptions, say: Say) -> Record:
    dropped: Counter[str] = Counter()
    parts = list(_read_all(paths, options, dropped, say))
    if len(stations := _station_names(parts)) > 1 and not options.stations:
        raise UserError(
            f"these are different stations: {', '.join(stations[:10])}. Give one station's files, or choose with "
            "--station NAME (repeat it if one station has several names)"
        )
    return _join(parts, options.stations, dropped, say)


def read_sites(paths: Sequence[Path], options: ReadOptions, say: Say) -> dict[str, Record]:
    """A site is a folder, or a value of the station column; other files together are one site."""
    loose = [path for path in paths if not path.is_dir()]
    sites = {path.resolve().name: read_record([path], options, say) for path in paths if path.is_dir()}
    if loose:
        dropped: Counter[str] = Counter()
        parts = list(_read_all(loose, options, dropped, say))
        for name in options.stations or _station_names(parts) or [""]:
            sites[name or "site"] = _join(parts, (name,) if name else (), dropped.copy(), say)
    return sites


def _read_all(paths: Sequence[Path], options: ReadOptions, dropped: Counter[str], say: Say) -> Iterator[Readings]:
    said: list[str] = []
    for given in paths:
        inside = sorted(p for p in given.iterdir() if p.is_file() and p.name[0] != ".") if given.is_dir() else [given]
        problem, count = f"{given}: found no header with rows of data below it; export it again as CSV", 0
        for table in (t for path in inside for name, text in read_texts(path) for t in find_tables(name, text)):
            try:
                readings = read_table(table, options, dropped)
            except NotWaterData as error:
                problem = f"{table.name}: {error}"
                say(f"{table.name}: passed over")
                continue
            except UserError as error:
                raise UserError(f"{table.name}: {error}") from None
            say("\n  ".join([table.name, *readings.notes]) if readings.notes != said else f"{table.name}: the same")
            said, count = readings.notes, count + 1
            yield readings
        if not count:
            raise UserError(problem)


def _station_names(parts: list[Readings]) -> list[str]:
    names: set[str] = set()
    for part in parts:
        if part.stations:
            used = np.bincount(part.stations.codes[~np.isnan(part.times_s)]).nonzero()[0]
            names.update(part.stations.texts.iloc[used])
    return sorted(names - {""})


def _join(parts: list[Readings], stations: tuple[str, ...], dropped: Counter[str], say: Say) -> Record:
    parts = [_of_stations(part, stations) for part in parts]
    datum = _main_datum(parts, dropped)
    times_s = np.concatenate([part.times_s for part in parts])
    order = np.argsort(times_s, kind="stable")[: np.count_nonzero(~np.isnan(times_s))]
    if not order.size:
        raise UserError(
            f"no usable reading is left; the stations named are: {', '.join(_station_names(parts)) or 'none'}"
        )
    times_s, values = times_s[order], np.full((COUNT, len(order)), np.nan).T
    for index, variable in enumerate(VARIABLES):
        pieces = [
            part.series.get((variable, ""), part.series.get((variable, datum), np.full(len(part.times_s), np.nan)))
            for part in parts
        ]
        values[:, index] = _without_repeats(times_s, np.concatenate(pieces)[order], index, dropped)
    hours = hours_near(times_s)
    table = hourly_values(times_s, values, hours)
    kept = ~np.isnan(table).all(axis=1)
    if not kept.any():
        raise UserError("no usable reading is left; check the columns above, or choose others with --column")
    record = Record(hours[kept], table[kept], dict(+dropped))
    say(f"period: {iso(record.hours[0] * HOUR_S)} to {iso(record.hours[-1] * HOUR_S)}, {kept.sum()} hours with values")
    for reason, count in record.dropped.items():
        say(f"dropped: {count} {reason}")
    return record


def _of_stations(part: Readings, stations: tuple[str, ...]) -> Readings:
    if not stations or part.stations is None:
        return part
    wanted = part.stations.texts.isin(map(station_key, stations)).to_numpy()
    return replace(part, times_s=np.where(wanted[part.stations.codes], part.times_s, np.nan))


def _main_datum(parts: list[Readings], dropped: Counter[str]) -> str:
    """`Depth` and `Level` have different zeros, so the tide comes from the one with more values."""
    counts: Counter[str] = Counter()
    for part in parts:
        for (_, datum), values in part.series.items():
            counts[datum] += int(np.count_nonzero(~np.isnan(values + part.times_s))) if datum else 0
    measured = {datum: count for datum, count in (+counts).items() if not datum.startswith("c")} or counts
    main = max(measured, key=measured.__getitem__)
    for datum in set(measured) - {main, ""}:
        dropped[f"{datum} values, never joined to {main} (--column tide={datum} takes them instead)"] = counts[datum]
    return main


def _without_repeats(times_s: Array, values: Array, variable: int, dropped: Counter[str]) -> Array:
    """Of readings with the same time, the first that was given is kept."""
    rows = np.flatnonzero(~np.isnan(values))
    repeated = np.diff(times_s[rows]) == 0
    if not repeated.any():
        return values
    conflicts = repeated & (np.abs(np.diff(values[rows])) > LIMITS[variable].step / 10)
    if conflicts.sum() > max(12, repeated.sum() / 2):
        raise UserError(
            f"{conflicts.sum()} times, such as {iso(times_s[rows[conflicts.argmax()]])}, have two different values of "
            f"{VARIABLES[variable]}. If these are different stations or depths, give them one at a time; "
            "if not, check that the times have their time of day and the same --tz"
        )
    dropped["values with a repeated time"] += int(repeated.sum())
    values[rows[1:][repeated]] = np.nan
    return values
