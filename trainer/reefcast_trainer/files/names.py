"""What loggers call their columns. A header matches only if every word in it is accounted for here.

That is what keeps `Air Temp`, `PTemp`, `pH mV` and `Vertical Position` from being taken for what they resemble.
"""

import re
from typing import Literal, NamedTuple

from reefcast.core.units import unit_key
from reefcast.core.variables import KNOWN_UNITS, VARIABLES
from reefcast.core.weather import WEATHER

Subject = Literal["water", "weather"]
QUANTITIES = VARIABLES | WEATHER


class Name(NamedTuple):
    quantity: str
    keywords: str
    rank: int = 0  # lower wins
    datum: str = ""  # columns with different datums are never joined
    needs_unit: bool = False


_OXYGEN = r"(?:dissolved|diss?|optical)?(?:(?:oxygen|o2)(?:\|do|\|dis)?|oxy|odo|rdo|ldo|hdo|do)"
_UNIT_ALONE = Name("temperature", "t|", 1, needs_unit=True)  # as YSI's handhelds head it
NAMES = (
    Name("temperature", "temperature|tempw|temperatur|temperatura|temp|wtemp|wtmp|otmp|sst|wt|tw|tv290"),
    _UNIT_ALONE,
    Name("salinity", "salinity|salinidad|salinite|salin|sal|psal|salt"),
    Name("vertical_velocity", "(?:vertical|vert|upward(?:seawater)?)(?:velocity|vel)|vert|velocityup"),
    Name("tide", "tide|tideheight|tidelevel|tidalheight"),
    Name("tide", "depth|dep|deps", datum="Depth"),
    Name("tide", "verified", datum="Level", needs_unit=True),
    Name("tide", "preliminary", 1, "Level", needs_unit=True),
    Name(
        "tide",
        "level|lvl|wl|gau?geheight|height\\|gage|(?:stream)?stage|rivstg|watercourselevel|(?:surface|water)(?:height|elevation)",
        datum="Level",
    ),
    Name("tide", "cdepth", 1, "cDepth"),
    Name("tide", "clevel", 1, "cLevel"),
    Name(
        "do_percent",
        rf"{_OXYGEN}\|?(?:%|percent)?(?:saturation|satur|satp?)|(?:%|fractional)?saturation(?:of)?{_OXYGEN}|sbeox0ps",
    ),
    Name("do_percent", f"%?(?:{_OXYGEN}|saturation)", needs_unit=True),
    Name("do_mgl", f"{_OXYGEN}|doobs|doxy|sbeox0"),
    Name("ph", "ph|phn|phval"),
    Name(
        "specific_conductance",
        "(?:specific|spec|sp)(?:conductance|conductivity|cond)|spc|elcond|electricalconductivity25c",
        needs_unit=True,
    ),
    Name("conductivity", "(?:actual|electrical)?(?:conductivity|cond)|(?:high|full)range", needs_unit=True),
)
# A bare "temperature" may be the water's, in a station's table of both.
_WEATHER_NAMES = (
    Name("air_temperature", "air(?:temperature|temp|tc|t)|(?:temperature|temp)air|atemp|atmp|tair|temperature2m|t2m"),
    Name("wind_speed", "wind(?:speed|spd)|wspd|ws"),
    Name("wind_direction", "wind(?:from)?(?:direction|dir)(?:d1)?|wdir|wd"),
    Name("pressure", "(?:air|barometric|atmospheric)(?:pressure|press)|baro?|bp|pres|slp|pressuremsl"),
    Name("pressure", "(?:surface|station|sealevel)?pressure", 1),
    Name(
        "sunlight",
        "sunlight|(?:solar|shortwave|global)(?:radiation|rad|irradiance)|ghi|srad1?|slrw|totsorad|surfacedownwellingshortwaveflux(?:inair)?",
    ),
    Name("rain", "precipitation|precip|(?:tot)?prcp"),
    Name("rain", "rain|rainfall", 1),  # which may leave out showers and snow
    Name("humidity", "(?:relative|rel)?(?:humidity|hum)|rh"),
)
_WEATHER_FILLER = r"\||\d+m|avg|average|mean|smp|s?wvt|tot|total|value|atsealevel"
_FILLER = (
    r"\||\dm?|water|wtr|sea|surface|ocean|insitu|inseawater|of|exo|ysi|sonde|sensor|probe|ctd|sbe|avg|average|mean|"
    "smp|value|practical|concentration|conc|mass|adj|adjusted|corrected|its|navd|ngvd|mllw|msl|verified|observed|"
    "measured|mole|moles|perunitmass|molecular|salinityadjusted|abovesealevel|abovereferencedatum|reportedontotalscale|unfiltered|field|ch"
)
_SERIAL_NUMBER = re.compile(r"\([^()]*(s/n|\bsn\b|\d{5})[^()]*\)|#\d+|-\d\d[A-Z]\d*$", re.I)
# USGS names a column by series and parameter code.
_USGS = {
    "00010": "Temp (C)", "00011": "Temp (F)", "00480": "Salinity", "90860": "Salinity", "00400": "pH",
    "00095": "SpCond (uS/cm)", "00300": "DO (mg/L)", "00301": "DO (%)", "00065": "Level (ft)",
    "62615": "Level (ft)", "62620": "Level (ft)", "62619": "Level (ft)", "72279": "Level (ft)",
}  # fmt: skip
STATION = re.compile(r"(monitoring)?(station|site|location)(code|id|identifier|no|name|number)?|receiver")
_MAX_COMPACT = 80


class Match(NamedTuple):
    name: Name
    unit: str
    rank: int


def _pattern(name: Name, filler: str) -> re.Pattern[str]:
    units = "|".join(sorted(set(QUANTITIES[name.quantity].conversions) - {"1"}, key=len, reverse=True))
    return re.compile(f"(?:{filler})*(?:{name.keywords})(?:{filler}|(?P<unit>{units})|in)*")


_PATTERNS = {
    "water": {name: _pattern(name, _FILLER) for name in NAMES},
    "weather": {name: _pattern(name, _WEATHER_FILLER) for name in _WEATHER_NAMES},
}


def _compact(header: str) -> str:
    if code := re.fullmatch(r"(?:\w*?_)?(\d{5})(?:_000(?:00|11))?", header):
        header = _USGS.get(code[1], "")
    pieces = re.split(r"[()\[\],]", _SERIAL_NUMBER.sub("", header[:200]))
    return "|".join(filter(None, map(unit_key, pieces)))[:_MAX_COMPACT]


def recognise(header: str, unit_row: str = "", subject: Subject = "water") -> Match | None:
    compact = _compact(header)
    stated = unit_key(unit_row).removeprefix("none")
    for name, pattern in _PATTERNS[subject].items():
        if (found := pattern.fullmatch(compact)) and (not stated or stated in QUANTITIES[name.quantity].conversions):
            unit = stated or found["unit"] or ("%" if compact.startswith("%") else "")
            if unit or not name.needs_unit:
                # mg/L is what sondes measure; `% local` depends on a barometer setting; HOBO adjusts for salinity.
                second_best = unit in ("%local", "mll", "umoll", "umolkg")
                rank = name.rank
                if second_best:
                    rank += 1
                if "adj" in compact:
                    rank -= 1
                return Match(name, unit, rank)
    return None


def quantities_of(header: str) -> set[str]:
    """What it could name, with or without a unit."""
    compact = _compact(header)
    found = ((name, pattern.fullmatch(compact)) for each in _PATTERNS.values() for name, pattern in each.items())
    return {name.quantity for name, match in found if match and (match["unit"] or name is not _UNIT_ALONE)}


def states_unit(header: str, unit_row: str) -> bool:
    match = recognise(header, unit_row) or recognise(header, unit_row, "weather")
    return bool(match and match.unit)


def quantities_within(text: str) -> set[str]:
    """What its words suggest, as in `sensor.pond_ph`. Enough for a hint or a doubt, but not to take a column."""
    words = re.findall(r"[^\W_]{2,}", text[:200])
    return quantities_of(text) or {each for word in words if word.isalpha() for each in quantities_of(word)}


def subject_of(quantity: str) -> Subject:
    return "weather" if quantity in WEATHER else "water"


def unit_in(header: str, unit_row: str, quantity: str) -> str:
    """The unit of a column that the user named, whatever else its header says."""
    match = recognise(header, unit_row, subject_of(quantity))
    if match and match.name.quantity == quantity:
        return match.unit
    known = KNOWN_UNITS | {"psi", "kpa"} | (QUANTITIES[quantity].conversions.keys() - {"1"})
    endings = re.findall(r"[(\[,]([^()\[\],]*)", header) + re.split(r"[ _]", header)[1:][-1:]
    return unit_row.replace("(none)", "") or next((text for text in endings if unit_key(text) in known), "")
