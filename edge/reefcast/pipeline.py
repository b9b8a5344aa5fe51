"""The buoy's core, with no I/O: a step for each reading, and a step for each hour.

The daemon drives it from its ports and its clock. `hindcast` and the trainer drive it from a record.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from reefcast.alerts import coral
from reefcast.alerts.active import ActiveAlerts
from reefcast.alerts.coral import HeatStress
from reefcast.alerts.lookout import Lookout
from reefcast.alerts.rules import Rule
from reefcast.core.alert import Risk
from reefcast.core.arrays import Array
from reefcast.core.reading import Reading, Stamp
from reefcast.core.series import Window
from reefcast.core.times import HOUR_S, moment
from reefcast.core.variables import FORECAST_VARIABLES, TEMPERATURE
from reefcast.forecast.bands import Calibrators
from reefcast.forecast.outlook import Outlook
from reefcast.forecast.prediction import ModelResult
from reefcast.forecast.weather_part import WeatherPart
from reefcast.quality.layout import Layout
from reefcast.quality.recent import RecentReadings
from reefcast.quality.weeks import RecentWeeks

log = logging.getLogger(__name__)


class PipelineState(Struct):
    """What it must remember across a restart, besides the readings and the bands."""

    alerts: ActiveAlerts = field(default_factory=ActiveAlerts)
    daily_temperature: dict[int, float] = field(default_factory=dict)  # means, by days since 1970


class IssuedForecast(NamedTuple):
    outlook: Outlook  # whose prediction is guarded, and has its band calibrated
    risks: dict[str, Risk]  # by rule
    weather_shares: Array | None  # (variable,); None if it was made without weather


class Pipeline:
    def __init__(
        self,
        layout: Layout,
        rules: Sequence[Rule],
        period_s: float,
        state: PipelineState,
        calibrators: Calibrators,
        max_monthly_mean: float | None = None,
    ) -> None:
        """`period_s` is the usual time between samples. `max_monthly_mean`, in °C, turns coral heat stress on."""
        self.layout = layout
        self.state = state
        self.calibrators = calibrators
        self.recent = RecentReadings()
        self.weeks = RecentWeeks()
        self.lookout = Lookout(state.alerts, rules, layout, period_s)
        self._rules = rules
        self._max_monthly_mean = max_monthly_mean

    def take_reading(self, reading: Reading, is_second_sample: bool = False, in_service: bool = False) -> bool:
        """Judge a cleaned reading, and keep it. Returns whether to sample its instrument again at once."""
        try:
            return not in_service and self.lookout.judge_reading(reading, self.recent, self.heat_stress(reading.stamp))
        finally:
            self.recent.add(reading, is_second_sample)

    def last_good_times_s(self) -> list[float]:
        """For each variable that is forecast here, when it last had a good value; 0 if never."""
        last_good = self.recent.last_good
        names = [name for name in FORECAST_VARIABLES if name in self.layout.variables]
        return [last_good[name].utc_s if name in last_good else 0 for name in names]

    def close_hour(
        self,
        window: Window,
        result: ModelResult | None,
        now: Stamp,
        naive: Array,
        in_service: bool = False,
        weather: Array | None = None,
    ) -> IssuedForecast | None:
        """Score the forecasts that have come due, issue the model's new one if it has any, and judge it.

        `naive` is (kind, lead, variable), and `weather` is as `weather_around` gives.
        """
        if now.trusted:
            daily = self.state.daily_temperature
            self.state.daily_temperature = coral.with_yesterday(daily, window.hour, window.values[:, TEMPERATURE])
        self.calibrators.settle(window.hour, window.values[-1].astype(np.float32))
        issued = None
        if result and not np.isnan(result.prediction.value[0]).all():
            issued = self._issue(window, result, naive, weather)
        if self._rules and not in_service:
            self.lookout.judge_forecast(issued.risks if issued else {}, moment(now.utc_s))
            self.lookout.judge_heat_stress(self.heat_stress(now), self.recent, now.utc_s)
        return issued

    def _issue(self, window: Window, result: ModelResult, naive: Array, weather: Array | None) -> IssuedForecast:
        calibrator = self.calibrators.of(result.model)
        with_weather = None
        if weather is not None and result.weather_start:
            calibrator.weather = calibrator.weather or WeatherPart()
            try:
                with_weather = calibrator.weather.applied(window, weather, result.prediction, result.weather_start)
            except Exception:  # the forecast and its warnings never depend on the weather
                log.exception("the weather's part failed, and starts afresh")
                calibrator.weather = None
        weather_shares = calibrator.weather.shares() if with_weather and calibrator.weather else None
        prediction, naive_shares = calibrator.issue(window.hour, with_weather or result.prediction, naive)
        outlook = Outlook(prediction, result.error_scenarios, naive_shares)
        risks = {rule.name: risk for rule in self._rules if (risk := rule.risk(window, outlook))}
        return IssuedForecast(outlook, risks, weather_shares)

    def heat_stress(self, now: Stamp) -> HeatStress | None:
        """Of the last whole day; None off a reef, or without a trusted time."""
        if self._max_monthly_mean is None or not now.trusted:
            return None
        day = coral.last_whole_day(int(now.utc_s // HOUR_S))
        return coral.heat_stress(self.state.daily_temperature, day, self._max_monthly_mean)
