"""Scoring forecasts as they come due: adaptive conformal bands, for the model and its guard together."""

from collections.abc import Sequence

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.forecast.naive import NAIVE_NAMES
from reefcast.forecast.prediction import COVERAGE, Prediction
from reefcast.forecast.skill import Skill
from reefcast.forecast.weather_part import WeatherPart

_LOG_STEP = 0.01  # change in the log of a band's width per miss (Gibbs and Candès 2021)
_LOG_WIDENING = _LOG_STEP * COVERAGE
_LOG_NARROWING = -_LOG_STEP * (1 - COVERAGE)
_MIN_LOG_STRETCH = np.log(0.4)
_MAX_LOG_STRETCH = np.log(4.0)
_MAX_MODELS = 4  # the site's, the one before it, the general one and the naive forecast
_LEADS = np.arange(HORIZON_HOURS)
_NONE = -1

# The `part` axis of an issued forecast. The value is the model's own, and the naive kinds follow it.
_LOWER = 0
_UPPER = 1
_VALUE = 2
_CONTENDERS = 1 + len(NAIVE_NAMES)


class BandCalibrator:
    """For one model. Call `settle` and then `issue` for each hour, in order. Hours may be skipped."""

    def __init__(self) -> None:
        self._log_stretch = np.zeros((HORIZON_HOURS, VARIABLE_COUNT))
        self.skill = Skill()
        self.weather: WeatherPart | None = None  # until there is some, since it is large
        # The last day's forecasts (slot, part, lead, variable), each in the slot of its hour of the day.
        self._issued = np.full((HORIZON_HOURS, _VALUE + _CONTENDERS, HORIZON_HOURS, VARIABLE_COUNT), np.nan, np.float32)
        self._issued_hours = np.full(HORIZON_HOURS, _NONE, np.int64)

    @property
    def last_hour(self) -> int:
        return int(self._issued_hours.max())

    def settle(self, hour: int, observed: Array) -> None:
        """Score each forecast of this hour against what was `observed` (variable,)."""
        origins = hour - 1 - _LEADS
        slots = origins % HORIZON_HOURS
        due = self._issued[slots, :, _LEADS]  # (lead, part, variable)
        scored = (self._issued_hours[slots] == origins)[:, None] & ~np.isnan(due[:, _VALUE] + observed)
        missed = (observed < due[:, _LOWER]) | (observed > due[:, _UPPER])
        self._log_stretch += np.where(missed, _LOG_WIDENING, _LOG_NARROWING) * scored
        np.minimum(self._log_stretch, _MAX_LOG_STRETCH, out=self._log_stretch)
        np.maximum(self._log_stretch, _MIN_LOG_STRETCH, out=self._log_stretch)
        self.skill.add(due[:, _VALUE:] - observed, scored)

    def issue(self, hour: int, prediction: Prediction, naive: Array) -> tuple[Prediction, Array]:
        """The prediction as it is to be published, and the share (variable,) that the naive forecast has in it.

        `naive` is (kind, lead, variable).
        """
        leaning = self.skill.leaning()
        guarded = leaning.applied(prediction, naive) if leaning else prediction
        adapted = guarded.stretched(np.exp(self._log_stretch))
        issued = self._issued[hour % HORIZON_HOURS]
        issued[_LOWER], issued[_UPPER] = adapted.band()
        issued[_VALUE] = prediction.value
        issued[_VALUE + 1 :] = naive
        self._issued_hours[hour % HORIZON_HOURS] = hour
        return adapted, leaning.shares if leaning else np.zeros(VARIABLE_COUNT)

    def forget_hours(self) -> None:
        self._issued_hours[:] = _NONE
        if self.weather:
            self.weather.forget_hours()

    def parts(self) -> dict[str, Array]:
        """The whole state as views, in pieces so that an hour rewrites few of them."""
        slots = {f"issued{slot}": forecast for slot, forecast in enumerate(self._issued)}
        skill = {"scores": self.skill.scores, "comparisons": self.skill.comparisons}
        weather = {f"weather:{name}": part for name, part in self.weather.parts().items()} if self.weather else {}
        return {"stretch": self._log_stretch, "hours": self._issued_hours} | skill | slots | weather


class Calibrators:
    """One for each recent model. One model's errors say nothing of another's, and an hour's fallback erases nothing."""

    def __init__(self, models: Sequence[str] = ()) -> None:
        self.models = list(models)
        self.calibrators = [BandCalibrator() for _ in models]

    def of(self, model: str) -> BandCalibrator:
        """A new model takes the place of the one that has gone longest unused."""
        if model not in self.models and len(self.models) < _MAX_MODELS:
            self.models.append(model)
            self.calibrators.append(BandCalibrator())
        elif model not in self.models:
            place = int(np.argmin([calibrator.last_hour for calibrator in self.calibrators]))
            self.models[place] = model
            self.calibrators[place] = BandCalibrator()
        return self.calibrators[self.models.index(model)]

    def settle(self, hour: int, observed: Array) -> None:
        """Score the forecasts of every model that has one for this hour. `observed` is (variable,)."""
        for calibrator in self.calibrators:
            if hour - calibrator.last_hour <= HORIZON_HOURS:
                calibrator.settle(hour, observed)

    def forget_hours(self) -> None:
        """The labels of past hours no longer mean what they did."""
        for calibrator in self.calibrators:
            calibrator.forget_hours()
