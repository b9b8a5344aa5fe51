"""Fitting the weather's part, by running the buoy's own learner through a record."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.signal import lfilter

from reefcast.core.arrays import Array
from reefcast.core.series import HourlySeries, Window
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.core.weather import weather_around
from reefcast.forecast.prediction import Prediction, WeatherStart
from reefcast.forecast.weather_part import EVIDENCE_SHAPE, LESSON_HOURS, MOMENTS_SHAPE, WeatherPart
from reefcast.forecast.weather_terms import TERM_COUNT
from reefcast_trainer.progress import track
from reefcast_trainer.windows import Windows

_MAX_LESSONS = 3 * 365 * 24 // LESSON_HOURS  # by then the learner has all but forgotten the first
_RECORD_WEIGHT = 0.3  # of a past day beside one on the buoy, whose season is the present; chosen on training sites
# Nothing in a file tells observed weather from a forecast, so a site's gets errors either way. With this share of a
# forecast's, training sites did best on forecasts, whichever they were trained on.
SITE_ERROR_SHARE = 0.6
# The prior across sites, chosen by leaving out one place at a time. Sizes are variances.
_NOISE_IN_A_DAY = 0.09
_FIRST_SPREAD_OF_SITES = 0.005
_SPREAD_OF_THE_MEAN = 0.0015
_ROUNDS = 3
_DIAGONAL_SHARE = 0.5  # a score of sites cannot settle every covariance
_IDENTITY = np.eye(TERM_COUNT)


def with_forecast_errors(weather: HourlySeries, seed: int, share: float = 1) -> HourlySeries:
    """Synthetic errors, as lasting as those of NOAA's GEFS a day ahead, and this `share` of their size."""
    rng = np.random.default_rng([seed, 1])

    def error(size: float, memory_h: float) -> Array:
        memory = np.exp(-1 / memory_h)
        return np.asarray(
            share * size * lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=len(weather.hours)))
        )

    air, speed, direction, pressure, sunlight, rain, humidity = weather.values.T
    has_direction = ~np.isnan(direction)
    wind = (
        speed * np.exp(1j * np.radians(np.nan_to_num(direction))) + error(1.5, 6) + 1j * error(1.5, 6) * has_direction
    )
    columns = [
        air + error(2.3, 12),
        np.abs(wind),
        np.where(has_direction, np.angle(wind, deg=True) % 360, np.nan),
        pressure + error(1, 24),
        sunlight * (1 + error(0.25, 6)).clip(0.1, 2),
        rain * np.exp(error(1, 12) - share**2 / 2),
        humidity + error(10, 12),
    ]
    return HourlySeries(weather.hours, np.column_stack(columns))


def taught(
    predict: Callable[[Windows], Prediction], windows: Windows, weather: HourlySeries, start: WeatherStart
) -> WeatherPart:
    """Each day's shift is made before that day is learnt, so the evidence for it is a fair test."""
    issued = windows.issued()
    lessons = windows[(issued % LESSON_HOURS == 0) & np.isin(issued, weather.hours)][-_MAX_LESSONS:]
    part = WeatherPart()
    part.evidence[...] = start.evidence
    for batch in track(lessons.batches(), "Weather", lessons.batch_count):
        prediction = predict(batch)
        for index, (hour, past) in enumerate(zip(batch.issued().tolist(), batch.past())):
            part.applied(Window(hour, past), weather_around(weather, hour), prediction.one(index), start)
    return part


def start_at_site(general: WeatherStart, learnt: WeatherPart) -> WeatherStart:
    return WeatherStart(general.moments + _RECORD_WEIGHT * learnt.moments, learnt.evidence)


def start_across_sites(learnt: Sequence[Array]) -> WeatherStart:
    """What is known of a new site, from the `WeatherPart.moments` of others. It has no evidence in its favour yet."""
    moments = np.zeros(MOMENTS_SHAPE, np.float32)
    for variable in range(VARIABLE_COUNT):
        mean, covariance = _spread_of_sites([site[variable] for site in learnt if site[variable].any()])
        precision = _NOISE_IN_A_DAY * np.linalg.inv(covariance)
        moments[variable, :-1] = np.column_stack([precision, precision @ mean])
    return WeatherStart(moments, np.zeros(EVIDENCE_SHAPE))


def _spread_of_sites(sites: Sequence[Array]) -> tuple[Array, Array]:
    """The mean and covariance of their coefficients, by expectation and maximization."""
    mean: Array = np.zeros(TERM_COUNT)
    covariance = _FIRST_SPREAD_OF_SITES * _IDENTITY
    grams = [site[:-1, :-1] / _NOISE_IN_A_DAY for site in sites]
    products = [site[:-1, -1] / _NOISE_IN_A_DAY for site in sites]
    for _ in range(_ROUNDS if sites else 0):
        precision = np.linalg.inv(covariance)
        doubts = [np.linalg.inv(gram + precision) for gram in grams]
        knowledge = sum(precision @ doubt @ gram for doubt, gram in zip(doubts, grams))
        pull = sum(precision @ doubt @ product for doubt, product in zip(doubts, products))
        mean = np.linalg.solve(knowledge + _IDENTITY / _SPREAD_OF_THE_MEAN, pull)
        departures = np.array([d @ (product - gram @ mean) for d, gram, product in zip(doubts, grams, products)])
        covariance = departures.T @ departures / len(sites) + np.mean(doubts, axis=0)
        covariance *= 1 - _DIAGONAL_SHARE + _DIAGONAL_SHARE * _IDENTITY
    return mean, covariance
