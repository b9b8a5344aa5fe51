"""NetCDF by the CF conventions: a row for each time, and for each depth and station if there are several."""

import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import netCDF4
import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.errors import UserError
from reefcast_trainer.files import names, zones

_VERTICAL = ("depth", "altitude", "height")


def _attribute(variable: Any, name: str) -> str:
    return str(getattr(variable, name, "")).strip()


def _axes(variable: Any) -> tuple[str, ...]:
    """Without those of one place, and a text's characters."""
    count = variable.ndim - (variable.dtype == "S1")
    return tuple(name for name, size in zip(variable.dimensions[:count], variable.shape) if size != 1)


def _values(variable: Any) -> Array:
    values = variable[...]
    if values_are_characters := getattr(values, "dtype", None) == "S1":
        values = netCDF4.chartostring(np.ma.filled(values, b""))
    if values_are_characters or not np.issubdtype(np.asarray(values).dtype, np.number):
        return np.asarray(values, object).squeeze()
    kind = values.dtype if values.dtype.kind == "f" else float  # float32 is then written without false digits
    return np.ma.filled(np.ma.asarray(values, kind), np.nan).squeeze()


def _without_zone(units: str) -> tuple[str, float]:
    """And the zone's offset. The library would take a zone that it does not know for UTC."""
    origin = re.match(r".*?(?i:since)\s+\d+-\d+-\d+([ T]+\d+(:[\d:.]+)?)?", units)
    zone = units[origin.end() :].strip() if origin else ""
    offset_s = zones.offset_s(re.sub(r"^(?=\d)", "+", zone)) if zone else 0
    if np.isnan(offset_s):
        raise UserError(
            f"its times are in {units!r}, and that zone is not known; write it as an offset, such as -05:00"
        )
    return origin[0] if origin else units, offset_s


def _times(variable: Any) -> Array:
    numbers: Array = _values(variable).astype(float)
    calendar = _attribute(variable, "calendar") or "standard"
    units, offset_s = _without_zone(_attribute(variable, "units"))
    zero, one = np.asarray(netCDF4.num2date([0, 1], units, calendar))
    day_1970 = type(zero)(1970, 1, 1, calendar=zero.calendar)
    if zero.calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        raise UserError(f"its calendar is {calendar}, which is a model's and not the real one")
    seconds = (zero - day_1970).total_seconds() + numbers * (one - zero).total_seconds() - offset_s
    return np.asarray(pd.to_datetime(np.round(seconds.ravel()), unit="s", errors="coerce")).reshape(seconds.shape)


def _flags(variable: Any) -> Array:
    """In the file's own words, if it gives any."""
    codes = _values(variable)
    meanings = dict(
        zip(np.atleast_1d(getattr(variable, "flag_values", [])), _attribute(variable, "flag_meanings").split())
    )
    words: Array = np.array([meanings.get(code, code) for code in codes.ravel().tolist()], object)
    return words.reshape(codes.shape)


def _flag_variable(dataset: Any, variable: Any) -> Any:
    linked = [*_attribute(variable, "ancillary_variables").split(), f"{variable.name}_qc", f"{variable.name}_QC"]
    found = [dataset[name] for name in linked if name in dataset.variables]
    flags = [each for each in found if hasattr(each, "flag_values") or "qc" in each.name.lower()]
    return min(flags, key=lambda each: "agg" not in each.name + _attribute(each, "standard_name"), default=None)


def _header(variable: Any, time_axes: tuple[str, ...]) -> str:
    standard_name = _attribute(variable, "standard_name")
    if _attribute(variable, "cf_role") == "timeseries_id":
        return "station"
    is_vertical = standard_name in _VERTICAL or _attribute(variable, "axis") == "Z" or variable.name.lower() == "depth"
    is_a_sondes = "depth" in (standard_name, variable.name.lower()) and _axes(variable) == time_axes
    if is_vertical and not is_a_sondes:
        return "Sample depth"
    return standard_name or str(variable.name)


def _table(dataset: Any, check_cells: Callable[[int], None]) -> tuple[pd.DataFrame, dict[int, str]]:
    variables = list(dataset.variables.values())
    clocks = [each for each in variables if " since " in _attribute(each, "units").lower()]
    if not clocks:
        raise UserError("no variable is a time, with units such as 'seconds since 1970-01-01'")
    clock = max(clocks, key=lambda each: ("time" in (each.name.lower(), _attribute(each, "standard_name")), each.size))
    flags = {each.name: flag for each in variables if (flag := _flag_variable(dataset, each)) is not None}
    passed_over = {each.name for each in (*clocks, *flags.values())} | {
        _attribute(each, "bounds") for each in variables
    }
    others = [each for each in variables if each.name not in passed_over and not hasattr(each, "flag_values")]
    measured = [each for each in others if set(_axes(clock)) <= set(_axes(each)) and _attribute(each, "units")]
    of_water = [each for each in measured if names.recognise(_header(each, _axes(clock)), _attribute(each, "units"))]
    timed = Counter(map(_axes, of_water or measured))
    axes = max(timed, key=lambda each: (timed[each], len(each)), default=_axes(clock))
    shape = [len(dataset.dimensions[name]) for name in axes]
    others = [each for each in others if set(_axes(each)) <= set(axes)]
    check_cells(math.prod(shape) * (len(others) + len(flags) + 1))

    def spread(variable: Any, values: Array) -> Array:
        own = _axes(variable)
        in_order = np.transpose(values, [own.index(name) for name in axes if name in own])
        return np.broadcast_to(
            in_order.reshape([size if name in own else 1 for name, size in zip(axes, shape)]), shape
        ).ravel()

    columns = {"time (UTC)": spread(clock, _times(clock))}
    variable_names = {0: clock.name}
    headers = [_header(each, _axes(clock)) for each in others]
    for place, (variable, header) in enumerate(zip(others, headers), 1):
        header += f" #{place}" if headers.count(header) > 1 else ""
        unit = _attribute(variable, "units")
        values = spread(variable, _values(variable))
        if header.startswith("fractional_saturation") and unit in ("", "1"):
            is_fraction = np.count_nonzero(values < 3) > np.count_nonzero(values >= 3)  # some write per cent there
            values, unit = values * (100 if is_fraction else 1), "%"
        variable_names[len(columns)] = variable.name
        columns[f"{header} ({unit})" if unit not in ("", "1") else header] = values
        if variable.name in flags and set(_axes(flags[variable.name])) <= set(axes):
            columns[f"{header}_qc"] = spread(flags[variable.name], _flags(flags[variable.name]))
    return pd.DataFrame(columns), variable_names


def table_in(data: bytes, check_cells: Callable[[int], None]) -> tuple[pd.DataFrame, dict[int, str]]:
    """It is headed by standard names, so each variable's own name is given too, by column."""
    try:
        with netCDF4.Dataset("in memory", memory=data) as dataset:
            return _table(dataset, check_cells)
    except (OSError, RuntimeError, ValueError, OverflowError) as error:
        raise UserError(f"it is damaged, or not NetCDF by the CF conventions ({error}); download it again") from error
