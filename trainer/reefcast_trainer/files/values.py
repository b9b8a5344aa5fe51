"""Choosing one column for each variable, and reading it in the variable's own unit."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.errors import UserError
from reefcast_trainer.files import names
from reefcast_trainer.files.columns import CONDUCTIVITIES, SALINITIES, Candidate, option_for
from reefcast_trainer.files.quality_codes import QualityColumns, judge
from reefcast_trainer.files.table import Cells, Table

MISSING_NUMBERS = [sign * code for sign in (1, -1) for code in (888.88, 999, 999.9, 999.99, 6999, 7999, 9999, 99999)]
MISSING_NUMBERS += [-9.99, -99, -99.9, -99.99]
MISSING_WORDS = (
    r"(?i)[-_.*?–—]*|#?n/?a!?|nan|null|none|nd|mm|missing|no ?data|-?inf|#\w+[!?]|err|unavailable|unknown|"
    r"eqp|ice|dis|mnt|ssn"  # USGS's
)
_MISSING_AS_99 = ("tide", "salinity", "do_mgl", "ph", "wind_speed")  # NDBC's code for a missing value
_MISSING_IN_TITLE = re.compile(
    r"(?im)^\W*(?:no ?data|missing|fill|null)[ _]?(?:data|value|code)*s?\s*[:=,;\t]\s*(-?\d+\.?\d*)"
)
_BELIEVABLE_MEDIAN = {"temperature": (-3, 40), "do_mgl": (-0.5, 25), "air_temperature": (-40, 40), "humidity": (2, 105)}
_LIKELIER_UNITS = {
    "temperature": ("C", "F", "K"),
    "air_temperature": ("C", "F", "K"),
    "do_mgl": ("mg/L", "umol/L", "ug/L"),
}
REJECTED_BY_FLAGS = "values rejected by the file's flags"
_USUAL_SATURATION = (25, 150)
_MAX_USUAL_RAIN_MM = 5


class ChosenColumn(NamedTuple):
    source: Candidate
    header: str
    values: Array
    rejected: Array  # the values that the file's own flags reject; NaN elsewhere
    is_suspect: Array  # by those flags
    accounts: dict[str, str]  # by quality column: what it holds
    in_other_units: tuple[int, ...] = ()  # the columns whose rows were joined to it


class Reader:
    """Of one table's columns."""

    def __init__(
        self, table: Table, cells: Mapping[int, Cells], quality: QualityColumns, dropped: Counter[str]
    ) -> None:
        self._table = table
        self._cells = cells
        self._quality = quality
        self._dropped = dropped
        self._warned_of: set[int] = set()

    def choose(self, found: list[Candidate]) -> list[ChosenColumn]:
        """The best column with values for each variable; for the tide, one for each datum."""
        chosen: list[ChosenColumn] = []
        for candidate in sorted(
            found, key=lambda c: (c.quantity in CONDUCTIVITIES, c.quantity == "conductivity", c.rank)
        ):
            quantity = candidate.quantity
            has_salinity = any(s.source.quantity in SALINITIES - {quantity} for s in chosen)
            outranked = any(s.source.quantity == quantity and s.source.rank < candidate.rank for s in chosen)
            if outranked or (quantity in CONDUCTIVITIES and has_salinity):
                continue
            series = self._read(candidate)
            if not np.isnan(series.values).all():
                self._add(series, chosen)
        for series in chosen:
            self._check_percent(series, chosen)
            self._check_weather(series)
        return chosen

    def _add(self, series: ChosenColumn, chosen: list[ChosenColumn]) -> None:
        source = series.source
        for place, rival in enumerate(chosen):
            if (rival.source.quantity, rival.source.rank) != (source.quantity, source.rank):
                continue
            if rival.header == series.header and source.column in self._table.parts:  # its rows in another unit
                values, rejected = np.fmax(rival.values, series.values), np.fmax(rival.rejected, series.rejected)
                chosen[place] = rival._replace(
                    values=values, rejected=rejected, in_other_units=(*rival.in_other_units, source.column)
                )
                return
            if rival.source.datum == source.datum or np.mean(~np.isnan(rival.values + series.values)) > 0.01:
                raise UserError(
                    f"{rival.header!r} and {series.header!r} could both be {source.quantity}; "
                    f"choose with {self._option(rival.source)} or {self._option(source)}"
                )
        chosen.append(series)

    def _option(self, candidate: Candidate, unit: str = "", quantity: str = "") -> str:
        return option_for(self._table, quantity or candidate.quantity, candidate.column, unit)

    def _drop(self, values: Array, where: Array, reason: str) -> None:
        self._dropped[reason] += int(np.count_nonzero(where & ~np.isnan(values)))
        values[where] = np.nan

    def _read(self, candidate: Candidate) -> ChosenColumn:
        quantity = candidate.quantity
        variable = names.QUANTITIES[quantity]
        header = self._table.headers[candidate.column]
        values = self._numbers(candidate, header)
        unjudged = values.copy()
        is_suspect = np.zeros(len(values), bool)
        accounts = {}
        for column in self._quality.of(candidate.column):
            name = self._table.headers[column]
            verdicts = judge(name, self._cells[column], unjudged)
            self._drop(values, verdicts.is_bad, REJECTED_BY_FLAGS)
            is_suspect |= verdicts.is_suspect
            if verdicts.account:
                accounts[name] = verdicts.account
            if verdicts.has_unknown_codes and column not in self._warned_of:
                self._warned_of.add(column)
                problem = f"{name!r} holds {verdicts.account}. Remove the rows of any code that means bad data"
                warnings.warn(f"{self._table.name}: for {quantity}, {problem}", stacklevel=1)
        try:
            gain, offset = variable.conversion_from(candidate.unit)
        except UserError as error:
            remedy = f"If it is one of those, say so, as in {self._option(candidate, variable.unit)}"
            raise UserError(f"{header!r}: {error}. {remedy}") from None
        rejected = np.where(np.isnan(values), unjudged, np.nan) * gain + offset
        values = values * gain + offset
        self._check_unit(candidate, header, values)
        given = values[~np.isnan(values)]
        if quantity == "tide" and not candidate.named and given.size >= 12 and np.ptp(given) == 0:
            self._drop(values, ~np.isnan(values), "values of a depth that never changes")
        low, high = variable.possible
        self._drop(values, (values < low) | (values > high), "values outside the plausible range")
        return ChosenColumn(candidate, header, values, rejected, is_suspect, accounts)

    def _numbers(self, candidate: Candidate, header: str) -> Array:
        column = self._cells[candidate.column]
        quantity = candidate.quantity
        values = column.numbers()
        is_word = ~(column.texts.str.fullmatch(MISSING_WORDS) | (column.texts == header)).to_numpy(bool)
        unread = np.isnan(values) & is_word.take(column.codes)
        if unread.sum() > max(5, int(np.count_nonzero(~np.isnan(values)))):
            example = column.texts[column.codes[unread.argmax()]]
            raise UserError(
                f"{header!r} holds text such as {example!r}; keep only numbers, or give --column {quantity}=none"
            )
        with_comma = column.texts[column.texts.str.contains(",", regex=False)]
        is_in_thousands = names.QUANTITIES[quantity].conversions.get(unit_key(candidate.unit), (1,))[0] == 0.001
        if is_in_thousands and len(with_comma) and with_comma.str.fullmatch(r"\d+,\d{3}").all():
            raise UserError(
                f"in {header!r}, the comma of {with_comma.iloc[0]!r} could mark thousands or decimals; "
                f"save it without thousands separators, or give --column {quantity}=none"
            )
        self._dropped["values that are not numbers"] += int(np.count_nonzero(unread))
        codes = [*MISSING_NUMBERS, 99, 99.99] if quantity in _MISSING_AS_99 else MISSING_NUMBERS
        if quantity in ("pressure", "sunlight"):  # for which 999 is an ordinary value
            codes = [code for code in codes if not 0 < code < 1000]
        stated = [float(code) for code in _MISSING_IN_TITLE.findall(self._table.title)]
        self._drop(values, np.isin(values, [*codes, *stated]), "values with a missing-value code")
        return values

    def _check_unit(self, candidate: Candidate, header: str, values: Array) -> None:
        quantity = candidate.quantity
        variable = names.QUANTITIES[quantity]
        given = values[~np.isnan(values)]
        if not given.size or np.ptp(given) == 0:  # a constant is a dead probe, not another unit
            return
        least, most = _BELIEVABLE_MEDIAN.get(quantity, variable.possible)
        median = np.median(given[:: 1 + given.size // 20_000])
        if least <= median <= most:
            return
        gain, offset = variable.conversion_from(candidate.unit)
        written = (median - offset) / gain
        conversions = {
            unit: variable.conversion_from(unit) for unit in _LIKELIER_UNITS.get(quantity, variable.conversions)
        }
        options = [
            self._option(candidate, unit)
            for unit, (gain, offset) in conversions.items()
            if least <= written * gain + offset <= most
        ]
        if quantity == "do_mgl" and _USUAL_SATURATION[0] < written <= _USUAL_SATURATION[1]:
            options.insert(0, self._option(candidate, "%", "do_percent"))
        remedy = f"if it fits, give {options[0]}; or give" if options else "give"
        raise UserError(
            f"the values of {header!r} (typically {written:g}) contradict the unit "
            f"{candidate.unit or variable.unit!r}; {remedy} --column {quantity}=none to leave it out"
        )

    def _check_percent(self, series: ChosenColumn, chosen: list[ChosenColumn]) -> None:
        """Days on end under 20 % are more likely mg/L, unless the file has mg/L too or the user insists."""
        source = series.source
        alone = all(other.source.quantity != "do_mgl" for other in chosen)
        if source.quantity == "do_percent" and alone and not source.named and np.nanmax(series.values) < 20:
            raise UserError(
                f"the values of {series.header!r} look like mg/L, which contradicts the unit %; "
                f"give {self._option(source, 'mg/L', 'do_mgl')} or {self._option(source)}"
            )

    def _check_weather(self, series: ChosenColumn) -> None:
        source, header, values, *_ = series
        if (
            source.quantity == "rain"
            and np.nanmedian(values) > _MAX_USUAL_RAIN_MM
            and np.count_nonzero(values > 0) > 24
        ):
            raise UserError(f"{header!r} looks like a running total; give each row's own rain, or --column rain=none")
        if source.quantity == "sunlight" and not source.unit and 0.1 < np.nanmax(values) < 2:
            raise UserError(f"the values of {header!r} look like kW/m²; give {self._option(source, 'kW/m2')}, or W/m2")
