"""Which zone a table's times are in: by its rows, by what it states, or by `--tz`."""

import re
import warnings
from datetime import UTC, timedelta, timezone, tzinfo
from itertools import pairwise

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.errors import UserError
from reefcast_trainer.files import clock_changes, zones
from reefcast_trainer.files.stamps import LocalTimes, TimeColumns, label_of
from reefcast_trainer.files.table import Table


def utc_times(
    table: Table, time: TimeColumns, local: LocalTimes, given: tzinfo | None, in_one_series: Array
) -> tuple[Array, str]:
    """UTC seconds, and where the zone came from. `in_one_series` marks rows that should not share a time."""
    utc = local.seconds - local.offsets_s
    unzoned = np.isnan(local.offsets_s) & ~np.isnan(local.seconds)
    if not unzoned.any():
        return utc, "as each row states" + (", so --tz is not used" if given else "")
    own_s = local.seconds[unzoned & in_one_series]
    stated = _stated_zone(table, time)
    zone, source = _choose_zone(table, stated, given, own_s)
    if isinstance(zone, timezone) and not (_is_cdmo(table) or _zone_of_format(table)):
        _refuse_if_it_changes(table, zone, own_s, user_insists=given == zone)
    series = table.series_of_rows()
    utc[unzoned] = zones.to_utc(
        local.seconds[unzoned],
        zone,
        _is_cdmo(table),
        None if series is None else series[unzoned],
        stated[0] if stated else None,
    )
    return utc, f"{'UTC' if zone == UTC else zone}, {source}"


def _stated_zone(table: Table, time: TimeColumns) -> tuple[tzinfo, bool] | None:
    """As `zone_named_in` gives."""
    title = " ".join(re.findall(r"(?im)^.*(?:time ?zone|times? (?:shown|are|is|in)\b|time offset).*$", table.title))
    # Windows labels a zone with its winter offset, whatever the season.
    title = re.sub(r"\((UTC|GMT)[-+]\d\d:\d\d\) [A-Z].*", "", title)
    return _zone_of_format(table) or zones.zone_named_in(label_of(table, time.columns)) or zones.zone_named_in(title)


def _choose_zone(
    table: Table, stated: tuple[tzinfo, bool] | None, given: tzinfo | None, local_s: Array
) -> tuple[tzinfo, str]:
    """What a file states beyond doubt is never shifted a second time, unless its own rows belie it."""
    if stated is None:
        if given is None:
            raise UserError(
                "the file names no time zone; give --tz, such as --tz=-05:00, --tz=UTC or --tz=America/New_York"
            )
        return given, "from --tz"
    zone, is_beyond_doubt = stated
    if given is None or given == zone:
        return zone, "from the file"
    if not is_beyond_doubt:
        return given, f"from --tz, although the header says {zone}"
    is_by_format = _zone_of_format(table) is not None
    if not is_by_format and (evidence := clock_changes.evidence_for(given, local_s)):
        return given, f"from --tz, since the clock {evidence} as that zone's does, although the header says {zone}"
    if zone != UTC and not is_by_format:
        warnings.warn(f"{table.name} states {zone}, so {zones.as_option(given)} is not used", stacklevel=1)
    return zone, "from the file, so --tz is not used"


def _refuse_if_it_changes(table: Table, zone: timezone, local_s: Array, user_insists: bool) -> None:
    fitting = clock_changes.zones_that_fit(zone.utcoffset(None), local_s)
    if not fitting:
        return
    evidence = next(iter(fitting.values()))
    problem = f"its clock {evidence} just when daylight saving does, so it is not {zone} all year"
    remedy = f"give the logger's own zone, such as {' or '.join(f'--tz={name}' for name in fitting)}"
    if evidence == "repeats an hour":
        raise UserError(f"{problem}; {remedy}")
    if user_insists or zone == UTC:  # a missing hour may be only that
        warnings.warn(f"{table.name}: unless that is only a gap, {problem}; {remedy}", stacklevel=1)
    else:
        raise UserError(f"{problem}; {remedy}. If that is only a gap, give {zones.as_option(zone)}")


def _zone_of_format(table: Table) -> tuple[tzinfo, bool] | None:
    """As `zone_named_in` gives. NDBC's times are UTC, and Open-Meteo's keep one offset, whatever the season."""
    if table.headers[:4] == ["#YY", "MM", "DD", "hh"]:
        return UTC, True
    for names, cells in pairwise(
        re.split(r"[,;\t]", line.replace('"', "")) for line in filter(None, table.title.splitlines())
    ):
        seconds = dict(zip(names, cells)).get("utc_offset_seconds", "")
        if re.fullmatch(r"-?[0-5]?\d{1,4}", seconds):
            return timezone(timedelta(seconds=int(seconds))), True
    return None


def _is_cdmo(table: Table) -> bool:
    return {"datetimestamp", "ftemp"} <= set(map(unit_key, table.headers))
