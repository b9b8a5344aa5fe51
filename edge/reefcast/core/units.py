"""Units as instruments and files spell them. Each table converts to one variable's own unit."""

import re
import unicodedata
from typing import NamedTuple

from reefcast.core.seawater import MGL_PER_MLL


class Conversion(NamedTuple):
    gain: float = 1.0
    offset: float = 0.0


Spellings = dict[str, Conversion]  # a key lists spellings of one unit, as `unit_key` gives them

SAME = Conversion()
_METRES_PER_FOOT = 0.3048
TO_CELSIUS: Spellings = {
    "c celsius": SAME,
    "f fahrenheit": Conversion(5 / 9, -160 / 9),
    "k kelvin": Conversion(1.0, -273.15),
}
TO_PSU: Spellings = {"psu ppt pss pss78 ppth gkg 1 1e3 0001 ‰": SAME}
TO_METRES_PER_SECOND: Spellings = {
    "ms": SAME,
    "cms": Conversion(0.01),
    "mms": Conversion(0.001),
    "fts": Conversion(_METRES_PER_FOOT),
}
TO_METRES_OF_WATER: Spellings = {
    "m meter meters metre metres": SAME,
    "ft feet foot": Conversion(_METRES_PER_FOOT),
    "cm": Conversion(0.01),
    "mm": Conversion(0.001),
    "in inch inches": Conversion(0.0254),
    "dbar db decibar decibars": Conversion(0.9945),  # seawater at 1025 kg/m³
}
TO_PERCENT_SATURATION: Spellings = {"% %sat %saturation %saturatn %local %airsat percent pct sat": SAME}
TO_MGL_OF_OXYGEN: Spellings = {
    "mgl ppm": SAME,
    "mll": Conversion(MGL_PER_MLL),
    "ugl": Conversion(0.001),
    "umoll um mmolm3": Conversion(0.031999),
    "molm3": Conversion(31.999),
    "kgm3": Conversion(1000.0),
    "umolkg micromolekg": Conversion(0.0328),  # seawater at 1025 kg/m³
}
TO_PH: Spellings = {"ph su 1 units phunits stdunits standardunits nbs": SAME}
TO_MS_PER_CM: Spellings = {
    "mscm mscm25c mmho mmhos mmhocm mmhoscm": SAME,
    "uscm uscm25c umho umhos umhocm umhoscm": Conversion(0.001),
    "sm": Conversion(10.0),
}
TO_VOLTS: Spellings = {"v volt volts": SAME, "mv": Conversion(0.001)}
TO_WIND_SPEED: Spellings = {
    "ms mps meterssecond metressecond meterspersecond": SAME,
    "kmh kph kmhr": Conversion(1 / 3.6),
    "kn kt kts knot knots": Conversion(1852 / 3600),
    "mph": Conversion(0.44704),
}
TO_BEARING: Spellings = {"true t": SAME}  # `unit_key` leaves nothing of "degrees"
TO_HPA: Spellings = {
    "hpa mb mbar millibar millibars": SAME,
    "kpa": Conversion(10.0),
    "pa": Conversion(0.01),
    "bar": Conversion(1000.0),
    "inhg": Conversion(33.8639),
    "mmhg": Conversion(1.33322),
}
TO_SUNLIGHT: Spellings = {"wm2": SAME, "kwm2": Conversion(1000.0)}
TO_MM_OF_RAIN: Spellings = {"mm mmh mmhr": SAME, "in inch inches inh inhr": Conversion(25.4)}
TO_HUMIDITY: Spellings = {"% percent pct %rh": SAME}


def unit_key(unit: str) -> str:
    """`degree_C`, `°C` and `Deg C` all become `c`; `mg L-1` and `mg/L` become `mgl`."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "")).lower().replace("μ", "u")
    return re.sub(r"deg(rees?)?|(?<=[a-z])\^?[-−]1\b|[^a-z0-9%‰]", "", text)
