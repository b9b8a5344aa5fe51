"""What the clock says about the sun, the season and the tide.

Speeds and nodal factors are those of Schureman's Manual of Harmonic Analysis and Prediction of Tides, to first order.
"""

from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from reefcast.core.arrays import Array

Position = tuple[float, float]  # degrees north, degrees east
BoundedPosition = tuple[Annotated[float, Meta(ge=-90, le=90)], Annotated[float, Meta(ge=-180, le=180)]]

# Tidal constituents in degrees an hour, strongest first. S1, S2 and their kin carry the daily cycle too.
SPEEDS = {
    "M2": 28.9841042, "S1": 15.0, "S2": 30.0, "K1": 15.0410686, "O1": 13.9430356, "N2": 28.4397295,
    "M4": 57.9682084, "P1": 14.9589314, "K2": 30.0821373, "Q1": 13.3986609, "NU2": 28.5125831,
    "MU2": 27.9682084, "L2": 29.5284789, "2N2": 27.8953548, "J1": 15.5854433, "OO1": 16.1391017,
    "M6": 86.9523127, "MK3": 44.0251729, "2MK3": 42.9271398, "MN4": 57.4238337, "MS4": 58.9841042,
    "S3": 45.0, "MSF": 1.0158958, "SA": 0.0410686, "SSA": 0.0821373,
}  # fmt: skip
# The moon's node turns once in 18.6 years and modulates each lunar constituent by 1 + size·exp(±iN).
_NODAL = {
    "M2": (-0.037, 1), "N2": (-0.037, 1), "NU2": (-0.037, 1), "MU2": (-0.037, 1), "2N2": (-0.037, 1),
    "M4": (-0.074, 1), "K1": (0.136, -1), "O1": (0.189, 1), "Q1": (0.189, 1), "K2": (0.298, -1),
    "J1": (0.198, -1), "OO1": (0.64, -1),
}  # fmt: skip
_NODE_SPEED = -0.00220641
_NODE_IN_1970 = 345.3
_FULL_SEASON_LATITUDE = 30  # the season fades from here to the equator, and is opposite in the south
# Spring-neap, perigee and declination cycles are nearly in step the world over, unlike the tide itself.
_BEATS = [SPEEDS[a] - SPEEDS[b] for a, b in (("S2", "M2"), ("M2", "N2"), ("K1", "O1"))]

# The calendar block: clock trusted, has position; then two columns each for the time of day, the season and each beat.
SEASON_COLUMN = 4
CALENDAR_SIZE = SEASON_COLUMN + 2 * (1 + len(_BEATS))
TIDES_SIZE = 2 * len(SPEEDS)


class _Term(NamedTuple):
    amplitude: float
    speed: float  # degrees an hour
    phase: float = 0.0  # degrees, at the start of 1970


class _Waves(NamedTuple):
    speeds: Array  # (term,), in radians an hour
    phases: Array  # (term,)
    amplitudes: Array  # (term, column)


def clock_features(hours: Array, position: Position | None) -> Array:
    """For `hours` (window,): (window, column). `CALENDAR_SIZE` columns that mean the same at any site,
    then `TIDES_SIZE` for a site model to fit. A NaN hour stands for an untrusted clock, and gives zeros.
    """
    waves = _waves(position)
    features: Array = np.cos(hours[:, None] * waves.speeds + waves.phases) @ waves.amplitudes
    features[np.isnan(hours)] = 0
    return features


def _cycles(position: Position | None) -> list[list[_Term]]:
    """Each gives two columns, its cosine and its sine."""
    latitude, longitude = position or (0.0, 0.0)
    time_of_day = [_Term(float(position is not None), SPEEDS["S1"], longitude)]
    season = [_Term(float(np.clip(latitude / _FULL_SEASON_LATITUDE, -1, 1)), SPEEDS["SA"])]
    cycles = [time_of_day, season, *([_Term(1.0, beat)] for beat in _BEATS)]
    for name, speed in SPEEDS.items():
        terms = [_Term(1.0, speed)]
        if name in _NODAL:
            size, sign = _NODAL[name]
            terms.append(_Term(size, speed + sign * _NODE_SPEED, sign * _NODE_IN_1970))
        cycles.append(terms)
    return cycles


@lru_cache(maxsize=128)
def _waves(position: Position | None) -> _Waves:
    """Every column as a sum of cosines, so that one call computes them all."""
    clock_trusted = [_Term(1.0, 0.0)]
    has_position = [_Term(float(position is not None), 0.0)]
    columns = [clock_trusted, has_position]
    for cycle in _cycles(position):
        columns.append(cycle)
        columns.append([term._replace(phase=term.phase - 90) for term in cycle])
    terms = [(column, term) for column, own in enumerate(columns) for term in own]
    amplitudes = np.zeros((len(terms), len(columns)))
    for row, (column, term) in enumerate(terms):
        amplitudes[row, column] = term.amplitude
    speeds = np.radians([term.speed for _, term in terms])
    phases = np.radians([term.phase for _, term in terms])
    return _Waves(speeds, phases, amplitudes)
