"""A record through the buoy's `Pipeline`. The model forecasts many windows at a time, which changes no result."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reefcast.alerts.rules import Rule
from reefcast.core.alert import Alert, Risk
from reefcast.core.arrays import Array
from reefcast.core.flags import MISSING
from reefcast.core.reading import Reading, Stamp, Value
from reefcast.core.series import HourlySeries, Window, usual_period_s
from reefcast.core.times import HOUR_S
from reefcast.core.weather import weather_around
from reefcast.daemon.schedule import nearest_readings_are_in
from reefcast.forecast.bands import Calibrators
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast.forecast.model import Model
from reefcast.forecast.naive import naive_forecasts
from reefcast.forecast.prediction import ModelResult, Prediction, WeatherStart
from reefcast.pipeline import IssuedForecast, Pipeline, PipelineState
from reefcast.quality.assess import values_in
from reefcast.quality.layout import Layout
from reefcast_trainer.ahead import map_ahead
from reefcast_trainer.files.record import CleanRecord
from reefcast_trainer.progress import track
from reefcast_trainer.windows import Windows

_MODEL = "replayed"
_MAX_SAMPLED_GAP_S = 25 * HOUR_S  # by then the silence is an alert, and the last forecast has run out


class Forecaster(NamedTuple):
    predict: Callable[[Windows], Prediction]
    error_scenarios: Array  # (scenario, lead, variable)
    weather: HourlySeries | None = None
    weather_start: WeatherStart | None = None

    @classmethod
    def of(cls, model: Model, weather: HourlySeries | None = None) -> "Forecaster":
        def predict(windows: Windows) -> Prediction:
            if model.reads(TRAINING_INPUTS, windows.position):
                return model.predict_from(windows.features())
            return model.predict(windows.weeks(), windows.issued(), windows.position)

        return cls(predict, model.error_scenarios, weather, model.weather_start if weather else None)


class Raising(NamedTuple):
    alert: Alert  # as it last stood
    until_s: float | None  # None if it still stands


def _stamp(utc_s: float) -> Stamp:
    return Stamp(boot="", monotonic_s=utc_s, utc_s=utc_s, trusted=True)


def _as_sampled(record: CleanRecord, period_s: float) -> Iterator[Reading]:
    """Its readings, and in its gaps the empty ones that a buoy would have taken."""
    (instrument,) = record.layout.instruments
    nothing = {name: Value(None, record.layout.unit(name), MISSING) for name in record.readings.values}
    last_s = record.readings.times_s[0]
    for utc_s, values in zip(record.readings.times_s.tolist(), values_in(record.readings, record.layout)):
        for empty_s in np.arange(last_s + period_s, min(utc_s - period_s / 2, last_s + _MAX_SAMPLED_GAP_S), period_s):
            yield Reading("", _stamp(float(empty_s)), instrument, nothing)
        yield Reading("", _stamp(utc_s), instrument, values)
        last_s = utc_s


class RuleHour(NamedTuple):
    hour: int
    rule: str
    risk: Risk
    warned: bool


class Replayed(NamedTuple):
    """The forecasts of one batch."""

    windows: Windows
    naive: Array  # (window, kind, lead, variable)
    own: Prediction
    rivals: list[Prediction]


class Replay:
    """Of the hourly step alone, which is all that forecasts and warnings need."""

    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        self.risks: list[RuleHour] = []
        self.count_with_weather = 0
        self._pipeline = Pipeline(Layout({}), rules, HOUR_S, PipelineState(), Calibrators())

    def forecasts(self, forecaster: Forecaster, windows: Windows) -> Iterator[tuple[Windows, Prediction]]:
        """Batches of windows, each with its forecasts (window, lead, variable) as the buoy would issue them."""
        return ((each.windows, each.own) for each in self.beside([], forecaster, windows))

    def beside(self, rivals: Sequence[Forecaster], forecaster: Forecaster, windows: Windows) -> Iterator[Replayed]:
        """As `forecasts`, and with those that a buoy with each rival would issue."""

        def predicted(batch: Windows) -> Replayed:
            if rivals:
                batch = batch.with_features()
            others = [rival.predict(batch) for rival in rivals]
            return Replayed(batch, naive_forecasts(batch.past()), forecaster.predict(batch), others)

        buoys = [Replay() for _ in rivals]
        for each in track(map_ahead(predicted, windows.batches()), "Forecasting", windows.batch_count):
            self._issue(forecaster, each.windows, each.naive, each.own)
            for buoy, rival, prediction in zip(buoys, rivals, each.rivals):
                buoy._issue(rival, each.windows, each.naive, prediction)
            yield each

    def _issue(self, forecaster: Forecaster, batch: Windows, naives: Array, prediction: Prediction) -> None:
        """Changes the model's prediction into the published one. Batches must come in order."""
        past = batch.past()
        for index, (hour, naive) in enumerate(zip(batch.issued().tolist(), naives)):
            result = ModelResult(
                _MODEL, prediction.one(index), forecaster.error_scenarios, (), forecaster.weather_start
            )
            weather = weather_around(forecaster.weather, hour) if forecaster.weather else None
            issued = self._close_hour(Window(hour, past[index]), result, naive, weather)
            self._note_risks(hour, issued.risks if issued else {})
            if issued:
                self.count_with_weather += issued.weather_shares is not None
                for part, published in zip(prediction, issued.outlook.prediction):
                    part[index] = published

    def _close_hour(
        self, window: Window, result: ModelResult, naive: Array, weather: Array | None
    ) -> IssuedForecast | None:
        return self._pipeline.close_hour(window, result, _stamp(window.hour * HOUR_S), naive, weather=weather)

    def _note_risks(self, hour: int, risks: dict[str, Risk]) -> None:
        """A warning that outlasts the forecasts keeps its last risk."""
        for rule in self._pipeline.lookout.rules:
            standing = self._pipeline.state.alerts.active.get(f"{rule.name}:forecast")
            if risk := risks.get(rule.name, standing.risk if standing else None):
                self.risks.append(RuleHour(hour, rule.name, risk, standing is not None))


class ReplayWithAlerts(Replay):
    """Of each reading as well."""

    def __init__(self, record: CleanRecord, rules: Sequence[Rule]) -> None:
        super().__init__(rules)
        period_s = usual_period_s(record.readings.times_s)
        self._to_come = _as_sampled(record, period_s)
        self._next = next(self._to_come, None)
        self._now_s = -math.inf
        self._standing: dict[str, Alert] = {}
        self._ended: list[Raising] = []
        self._pipeline = Pipeline(record.layout, rules, period_s, PipelineState(), Calibrators())

    def finish(self) -> list[Raising]:
        """Takes the readings after the last hour. Returns every alert, in the order of raising."""
        while self._next:
            self._take_reading(self._next)
        raisings = self._ended + [Raising(alert, None) for alert in self._standing.values()]
        return sorted(raisings, key=lambda raising: (raising.alert.since, raising.alert.name))

    def _close_hour(
        self, window: Window, result: ModelResult, naive: Array, weather: Array | None
    ) -> IssuedForecast | None:
        while self._next and self._comes_before_closing(self._next.stamp.utc_s, window.hour):
            self._take_reading(self._next)
        self._now_s = max(self._now_s, window.hour * HOUR_S)
        issued = self._pipeline.close_hour(window, result, _stamp(self._now_s), naive, weather=weather)
        self._note_endings()
        return issued

    def _comes_before_closing(self, next_s: float, hour: int) -> bool:
        return next_s <= hour * HOUR_S or not nearest_readings_are_in(hour, next_s, self._pipeline.last_good_times_s())

    def _take_reading(self, reading: Reading) -> None:
        self._next = next(self._to_come, None)
        self._now_s = reading.stamp.utc_s
        self._pipeline.take_reading(reading)
        alerts = self._pipeline.state.alerts
        alerts.raise_suspected(list(alerts.suspected))  # a record has no second sample that could refute one
        self._note_endings()

    def _note_endings(self) -> None:
        active = self._pipeline.state.alerts.active
        self._ended += [Raising(alert, self._now_s) for name, alert in self._standing.items() if name not in active]
        self._standing = dict(active)
