"""What the clock says about the sun, the season and the tide."""

from functools import lru_cache

import numpy as np

from reefcast.variables import Array, Position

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
_NODE_SPEED, _NODE_IN_1970 = -0.00220641, 345.3
# Spring-neap, perigee and declination cycles are nearly in step the world over, unlike the tide itself.
_BEATS = [SPEEDS[a] - SPEEDS[b] for a, b in (("S2", "M2"), ("M2", "N2"), ("K1", "O1"))]

SKY_SIZE = 2 + 2 * (2 + len(_BEATS))  # timed, placed, time of day, season, beats
TIDES_SIZE = 2 * len(SPEEDS)


def clock_features(hours: Array, position: Position | None) -> Array:
    """`SKY_SIZE` columns that mean the same at any site, then `TIDES_SIZE` for a site model to fit.

    A NaN hour stands for an untrusted clock, and gives zeros.
    """
    speeds, phases, mixing = _waves(position)
    features: Array = np.cos(hours[:, None] * speeds + phases) @ mixing
    features[np.isnan(hours)] = 0
    return features


@lru_cache(maxsize=32)
def _waves(position: Position | None) -> tuple[Array, Array, Array]:
    """Every feature as a sum of cosines, so that one call computes them all."""
    latitude, longitude = position or (0.0, 0.0)
    placed = float(position is not None)
    season = float(np.clip(latitude / 30, -1, 1))  # opposite in the south, and fading towards the equator
    cycles = [[(placed, 15.0, longitude)], [(season, SPEEDS["SA"], 0.0)]]  # amplitude, speed, phase
    cycles += [[(1.0, beat, 0.0)] for beat in _BEATS]
    for name, speed in SPEEDS.items():
        cycles.append([(1.0, speed, 0.0)])
        if name in _NODAL:
            size, sign = _NODAL[name]
            cycles[-1].append((size, speed + sign * _NODE_SPEED, sign * _NODE_IN_1970))
    columns = [[(1.0, 0.0, 0.0)], [(placed, 0.0, 0.0)]]
    columns += [[(a, speed, phase - lag) for a, speed, phase in cycle] for cycle in cycles for lag in (0, 90)]
    amplitudes, speeds, phases, owners = np.array([(*w, i) for i, waves in enumerate(columns) for w in waves]).T
    return (
        np.radians(speeds),
        np.radians(phases),
        amplitudes[:, None] * np.eye(len(columns))[owners.astype(int)],
    )
