"""Seawater formulas. Temperatures are °C on ITS-90, salinities are practical."""

import numpy as np

from reefcast.core.arrays import Array

_CONDUCTANCE_PER_DEGREE = 0.0191  # by which sondes refer conductivity to 25 °C
_TO_IPTS68 = 1.00024
MGL_PER_MLL = 1.42905
_SOLUBILITY = np.array(  # rows are powers of the scaled temperature; columns are the A and B terms
    [
        [2.00907, -6.24523e-3],
        [3.22014, -7.37614e-3],
        [4.05010, -1.03410e-2],
        [4.94457, -8.17083e-3],
        [-0.256847, 0.0],
        [3.88767, 0.0],
    ]
)


def oxygen_solubility_mgl(temperature: Array | float, salinity: Array | float) -> Array:
    """Oxygen at 100 % saturation and 1 atm: Garcia and Gordon 1992, Benson-Krause fit."""
    scaled = np.log((298.15 - temperature) / (273.15 + temperature))
    terms = np.vander(scaled.ravel(), 6, increasing=True) @ _SOLUBILITY
    fresh, salt = terms.T.reshape(2, *scaled.shape)
    solubility: Array = MGL_PER_MLL * np.exp(fresh + salinity * (salt - 4.88682e-7 * salinity))
    return solubility


def mgl_from_percent(percent: Array, temperature: Array, salinity: Array) -> Array:
    """Oxygen in mg/L, from per cent of saturation, °C and PSU."""
    mgl: Array = percent / 100 * oxygen_solubility_mgl(temperature, salinity)
    return mgl


def percent_from_mgl(mgl: Array, temperature: Array, salinity: Array) -> Array:
    """Per cent of saturation, from oxygen in mg/L, °C and PSU."""
    percent: Array = 100 * mgl / oxygen_solubility_mgl(temperature, salinity)
    return percent


def _series(x: Array | float, coefficients: tuple[float, ...]) -> Array:
    return np.asarray(np.polyval(coefficients[::-1], x))


def practical_salinity(conductivity_mscm: Array | float, temperature: Array | float) -> Array:
    """PSS-78 at the surface, from actual conductivity in mS/cm. Below 2 it is within 0.02 of Hill's extension."""
    t = temperature * _TO_IPTS68
    scaler = _series(t, (0.6766097, 2.00564e-2, 1.104259e-4, -6.9698e-7, 1.0031e-9))
    root = np.sqrt(np.maximum(conductivity_mscm, 0.0) / 42.914 / scaler)
    at_15 = _series(root, (0.0080, -0.1692, 25.3851, 14.0941, -7.0261, 2.7081))
    warming = _series(root, (0.0005, -0.0056, -0.0066, -0.0375, 0.0636, -0.0144))
    salinity: Array = np.maximum(at_15 + (t - 15) / (1 + 0.0162 * (t - 15)) * warming, 0.0)
    return salinity


def conductance_factor(temperature: Array | float) -> Array | float:
    """Actual conductivity over specific conductance."""
    return 1 + _CONDUCTANCE_PER_DEGREE * (temperature - 25)


def salinity_from_specific(specific_mscm: Array | float, temperature: Array | float) -> Array:
    """From specific conductance in mS/cm. With no temperature, it stays at 25 °C."""
    temperature = np.nan_to_num(temperature, nan=25.0)
    return practical_salinity(specific_mscm * conductance_factor(temperature), temperature)
