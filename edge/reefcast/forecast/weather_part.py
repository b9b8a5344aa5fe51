"""The weather's part in a forecast: a ridge regression of the model's errors, which goes on learning at the site.

It only shifts a forecast that was made without weather, so losing the weather costs no more than its gain.
"""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS, Window
from reefcast.core.variables import TEMPERATURE, VARIABLE_COUNT
from reefcast.forecast.features import fill_gaps
from reefcast.forecast.physics import make_physical
from reefcast.forecast.prediction import Prediction, WeatherStart
from reefcast.forecast.weather_terms import COURSES_SHAPE, TERM_COUNT, forcings_of, terms_of

LESSON_HOURS = 4  # between the forecasts that it learns from; those in between are much the same
_LESSONS = HISTORY_HOURS // LESSON_HOURS
_DAYS_PER_ERROR = LESSON_HOURS / 24 / HORIZON_HOURS  # sums count in days
# Chosen on training sites. Errors are reckoned in a scale between the band's half-width now and its usual one.
_SCALE_FOLLOWS_BAND = 0.4
_USUAL_BAND_FADING = 1 - LESSON_HOURS / (40 * 24)
_LARGEST_ERROR = 3  # in scales
_LARGEST_MOVE = 3  # in half-widths of the band at that lead
_MOMENTS_FADING = 1 - LESSON_HOURS / (365 * 24)
_EVIDENCE_FADING = 1 - LESSON_HOURS / (120 * 24)
_DOUBT = 0.02  # in the units of the evidence: about a day of a useful shift
_NONE = -1

MOMENTS_SHAPE = (VARIABLE_COUNT, TERM_COUNT + 1, TERM_COUNT + 1)  # of the terms and then the error
EVIDENCE_SHAPE = (3, VARIABLE_COUNT)  # sums of error times shift, of shift squared, and of error squared


class WeatherPart:
    """For one model. Call `applied` for each hour that has weather, in order."""

    def __init__(self) -> None:
        self.moments = np.zeros(MOMENTS_SHAPE, np.float32)  # learnt here, beside those of the start
        self.evidence = np.full(EVIDENCE_SHAPE, np.nan)  # the start's, once there is one
        self._usual_band = np.zeros((2, VARIABLE_COUNT))  # fading sums of its log, and of 1
        # The forecasts that it is to learn from, each in the slot of its hour.
        self._hours = np.full(_LESSONS, _NONE, np.int64)
        self._courses = np.zeros((_LESSONS, *COURSES_SHAPE), np.float32)
        self._issued = np.zeros((_LESSONS, 3, HORIZON_HOURS, VARIABLE_COUNT), np.float32)  # value, shift and scale
        self._solved: tuple[bytes, Array] | None = None  # for which terms, and the coefficients

    def shares(self) -> Array:
        """(variable,): how much of its shift has proved to help."""
        agreement, size, _ = self.evidence
        shares: Array = (agreement / (size + _DOUBT)).clip(0, 1)
        return shares

    def error_ratios(self) -> Array:
        """(variable,): the recent RMSE with those shares, over that without weather."""
        agreement, size, error = self.evidence
        shares = self.shares()
        ratios: Array = np.sqrt(1 - shares * (2 * agreement - shares * size) / (error + _DOUBT))
        return ratios

    def applied(self, window: Window, weather: Array, prediction: Prediction, start: WeatherStart) -> Prediction | None:
        """`weather` is from `weather_around`. None if too little of it is known."""
        if np.isnan(self.evidence).any():
            self.evidence[...] = start.evidence
        self._learn(window)
        past = fill_gaps(window.values[None]).values[0] if np.isnan(window.values).any() else window.values
        forcings = forcings_of(weather, past[-1, TEMPERATURE])
        if np.isnan(forcings).all():
            return None
        is_lesson = window.hour % LESSON_HOURS == 0
        scale = self._scale(prediction, is_lesson)
        water = (np.concatenate([past, prediction.value]) - past[-1]) / scale
        courses = np.concatenate([forcings, water.T], dtype=np.float32)
        terms = terms_of(courses)
        shift = (terms.values @ self._coefficients(terms.usable, start))[..., 0].T.clip(-_LARGEST_ERROR, _LARGEST_ERROR)
        if is_lesson:
            slot = window.hour // LESSON_HOURS % _LESSONS
            self._hours[slot] = window.hour
            self._courses[slot] = courses
            self._issued[slot] = np.broadcast_arrays(prediction.value, shift, scale)
        move = (self.shares() * shift * scale).clip(-_LARGEST_MOVE * prediction.below, _LARGEST_MOVE * prediction.above)
        if (np.isnan(move) & ~np.isnan(prediction.value)).any():
            raise FloatingPointError("the weather's shift is not a number")
        value = make_physical((prediction.value + move)[None], past[None, -1:])[0]
        sees_ahead = not np.isnan(forcings[:, -1]).all()
        narrowing = self.error_ratios() if sees_ahead else np.ones(VARIABLE_COUNT)
        return prediction.moved_to(value.astype(np.float32)).stretched(narrowing[None].astype(np.float32))

    def _scale(self, prediction: Prediction, is_lesson: bool) -> Array:
        """(variable,)."""
        log_band = np.log((prediction.below + prediction.above).mean(axis=0) / 2)
        known = np.isfinite(log_band + prediction.value[0])
        sums = _USUAL_BAND_FADING * self._usual_band + np.where(known, [log_band, np.ones(VARIABLE_COUNT)], 0)
        if is_lesson:
            self._usual_band[...] = sums
        log_usual = sums[0] / np.where(known, sums[1], np.nan)
        scale: Array = np.exp(log_usual + _SCALE_FOLLOWS_BAND * (log_band - log_usual))
        return scale

    def _coefficients(self, usable: Array, start: WeatherStart) -> Array:
        """(variable, term, 1). Solving for just the usable terms gives the best fit to whatever weather there is."""
        if self._solved is None or self._solved[0] != usable.tobytes():
            kept = np.flatnonzero(usable)
            coefficients = np.zeros((VARIABLE_COUNT, TERM_COUNT, 1), np.float32)
            for variable, (given, learnt) in enumerate(zip(start.moments, self.moments)):
                rows = given[kept].astype(float) + learnt[kept]
                coefficients[variable, kept, 0] = np.linalg.solve(rows[:, kept], rows[:, -1])
            self._solved = usable.tobytes(), coefficients
        return self._solved[1]

    def _learn(self, window: Window) -> None:
        """About once a day, before the window forgets what came of the oldest lesson, to spare the card."""
        ages = np.where(self._hours == _NONE, 0, window.hour - self._hours)
        if ages.max() < HISTORY_HOURS - LESSON_HOURS:
            return
        for slot in np.argsort(-ages)[: np.count_nonzero(ages >= HORIZON_HOURS)]:
            if ages[slot] <= HISTORY_HOURS:
                self._take_lesson(int(slot), window.values[HISTORY_HOURS - ages[slot] :][:HORIZON_HOURS])
            self._hours[slot] = _NONE
        self._solved = None

    def _take_lesson(self, slot: int, observed: Array) -> None:
        value, shift, scale = self._issued[slot]
        error = ((observed - value) / scale).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
        scored = ~np.isnan(error)
        error, shift = (np.where(scored, each, 0) for each in (error, shift))
        rows = np.concatenate([terms_of(self._courses[slot]).values * scored.T[..., None], error.T[..., None]], axis=2)
        self.moments *= _MOMENTS_FADING
        self.moments += _DAYS_PER_ERROR * rows.swapaxes(1, 2) @ rows
        self.evidence *= _EVIDENCE_FADING
        self.evidence += _DAYS_PER_ERROR * np.sum([error * shift, shift**2, error**2], axis=1)

    def forget_hours(self) -> None:
        self._hours[:] = _NONE

    def parts(self) -> dict[str, Array]:
        """The whole state as views, in pieces so that an hour rewrites few of them."""
        pieces = {"moments": self.moments, "courses": self._courses, "issued": self._issued}
        numbered = {f"{name}{number}": each for name, whole in pieces.items() for number, each in enumerate(whole)}
        return {"evidence": self.evidence, "band": self._usual_band, "hours": self._hours} | numbered
