"""How the Climate and Forecast conventions describe each channel. The names are from their table, version 93."""

import re
from typing import NamedTuple

from reefcast.core.units import unit_key
from reefcast.outlets.series import KNOWN_CHANNELS

Attributes = dict[str, object]


class _Meaning(NamedTuple):
    standard_name: str | None
    units: str  # as UDUNITS spells them
    comment: str = ""


_MEANINGS = {
    "temperature": _Meaning("sea_water_temperature", "degree_Celsius"),
    "salinity": _Meaning("sea_water_practical_salinity", "1"),
    "vertical_velocity": _Meaning("upward_sea_water_velocity", "m s-1"),
    "tide": _Meaning(
        "water_surface_height_above_reference_datum", "m", "The datum is the sensor's or the logger's own."
    ),
    "do_percent": _Meaning("fractional_saturation_of_oxygen_in_sea_water", "percent"),
    "do_mgl": _Meaning("mass_concentration_of_oxygen_in_sea_water", "mg L-1"),
    "ph": _Meaning(
        "sea_water_ph_reported_on_total_scale",
        "1",
        "As the sensor gave it. CF names only the total scale, and a sonde calibrated in NBS buffers is not on it.",
    ),
    "conductivity": _Meaning("sea_water_electrical_conductivity", "mS cm-1"),
    "specific_conductance": _Meaning(None, "mS cm-1"),
    "battery": _Meaning(None, "V"),
    "air_temperature": _Meaning("air_temperature", "degree_Celsius"),
    "wind_speed": _Meaning("wind_speed", "m s-1"),
    "wind_direction": _Meaning("wind_from_direction", "degree"),
    "pressure": _Meaning("air_pressure", "hPa"),
    "sunlight": _Meaning("surface_downwelling_shortwave_flux_in_air", "W m-2"),
    "rain": _Meaning("lwe_thickness_of_precipitation_amount", "mm"),
    "humidity": _Meaning("relative_humidity", "percent"),
}
# Of other channels, by `unit_key`. A unit that is not here stays in the long name.
_UDUNITS = {
    "m": "m", "ft": "ft", "c": "degree_Celsius", "f": "degree_Fahrenheit", "v": "V", "mv": "mV", "%": "percent",
    "mgl": "mg L-1", "ugl": "ug L-1", "mscm": "mS cm-1", "uscm": "uS cm-1", "ntu": "1", "fnu": "1", "rfu": "1",
}  # fmt: skip
_TURBIDITY = re.compile(r"turb(idity)?([ _](fnu|ntu))?", re.I)


def attributes_of(header: str) -> Attributes:
    name, _, rest = header.replace(", extra)", ")").replace(" (extra)", "").partition(" (")
    if header in _MEANINGS:
        meaning = _MEANINGS[header]
        long_name = KNOWN_CHANNELS[header].label
    else:
        is_turbidity = _TURBIDITY.fullmatch(name)
        meaning = (
            _Meaning("sea_water_turbidity", "1") if is_turbidity else _Meaning(None, _UDUNITS.get(unit_key(rest), ""))
        )
        long_name = f"{name} ({rest}" if rest else name
    scale = "temperature: on_scale" if meaning.units.startswith("degree_") else None
    attributes = {"long_name": long_name, "units_metadata": scale} | meaning._asdict()
    return {key: value for key, value in attributes.items() if value}
