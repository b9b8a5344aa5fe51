"""Units as instruments and files spell them, and conversion to each quantity's own."""

import re
import unicodedata

from reefcast.errors import UserError

Conversion = tuple[float, float]  # gain, offset

_SAME = (1.0, 0.0)
_CONDUCTIVITY = {"mscm": _SAME, "uscm": (1e-3, 0.0), "sm": (10.0, 0.0)}
_SPELLINGS: dict[str, dict[str, Conversion]] = {
    "temperature": {"c celsius": _SAME, "f fahrenheit": (5 / 9, -160 / 9), "k kelvin": (1.0, -273.15)},
    "salinity": {"psu ppt pss pss78 ppth gkg 1 1e3 0001 ‰": _SAME},
    "vertical_velocity": {"ms": _SAME, "cms": (0.01, 0.0), "mms": (0.001, 0.0), "fts": (0.3048, 0.0)},
    "tide": {
        "m meter meters metre metres": _SAME,
        "ft feet foot": (0.3048, 0.0),
        "cm": (0.01, 0.0),
        "mm": (0.001, 0.0),
        "in inch inches": (0.0254, 0.0),
        "dbar": (0.9945, 0.0),  # metres of seawater at 1025 kg/m³
    },
    "do_percent": {"% %sat %saturation %local %airsat percent pct sat": _SAME},
    "do_mgl": {
        "mgl ppm": _SAME,
        "mll": (1.42905, 0.0),
        "ugl": (0.001, 0.0),
        "umoll um": (0.031999, 0.0),
        "umolkg": (0.0328, 0.0),  # seawater at 1025 kg/m³
    },
    "ph": {"ph su 1 units phunits stdunits nbs": _SAME},
    "conductivity": _CONDUCTIVITY,
    "specific_conductance": _CONDUCTIVITY,
    "battery": {"v volt volts": _SAME, "mv": (0.001, 0.0)},
}
CONVERSIONS = {
    quantity: {word: change for words, change in table.items() for word in words.split()}
    for quantity, table in _SPELLINGS.items()
}
HELPER_UNITS = {"conductivity": "mS/cm", "specific_conductance": "mS/cm", "battery": "V"}


def unit_key(unit: str) -> str:
    """`degree_C`, `°C` and `Deg C` all become `c`; `mg L-1` and `mg/L` become `mgl`."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "")).lower().replace("μ", "u")
    return re.sub(r"deg(rees?)?|(?<=[a-z])\^?[-−]1\b|[^a-z0-9%‰]", "", text)


def conversion(quantity: str, unit: str) -> Conversion:
    """No unit means the quantity's own. Quantities that reefcast does not know pass unchanged."""
    known = CONVERSIONS.get(quantity)
    if known is None or not unit_key(unit):
        return _SAME
    if unit_key(unit) not in known:
        choices = ", ".join(words.split()[0] for words in _SPELLINGS[quantity])
        raise UserError(f"{unit!r} is not a unit of {quantity}; use one of: {choices}")
    return known[unit_key(unit)]
