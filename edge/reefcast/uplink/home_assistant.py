"""Home Assistant's device discovery. Entities read `health`, whose old copies are never replayed."""

from collections.abc import Mapping

import msgspec

from reefcast.core.reading import new_id
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES
from reefcast.messages import topic
from reefcast.store.store import Outgoing

_EXPIRE_AFTER_S = int(2.5 * HOUR_S)
_CLASSES = {
    "temperature": "temperature",
    "ph": "ph",
    "tide": "distance",
    "depth": "distance",
    "battery": "voltage",
}


def _name_of(channel: str) -> str:
    if channel == "do_mgl":
        return "Dissolved oxygen"  # among a home's other sensors, "Oxygen" would be the air's
    return VARIABLES[channel].label if channel in VARIABLES else channel.replace("_", " ").capitalize()


def _availability(buoy: str, sleeps: bool) -> list[dict[str, str]]:
    """After a restart Home Assistant takes retained health for new, however old it is."""
    age_s = "as_timestamp(now()) - as_timestamp(value_json.time)"
    recent = f"{{{{ 'online' if not value_json.time_trusted or {age_s} < {_EXPIRE_AFTER_S} else 'offline' }}}}"
    by_age = {"topic": topic(buoy, "health"), "value_template": recent}
    return [by_age] if sleeps else [{"topic": topic(buoy, "status")}, by_age]


def discovery(buoy: str, units: Mapping[str, str], sleeps: bool) -> Outgoing:
    """A buoy that `sleeps` is offline between its samples, and not dead for that."""
    device = f"reefcast_{buoy}"
    components = {}

    def add(key: str, name: str, template: str, **more: str) -> None:
        common = {"platform": "sensor", "unique_id": f"{device}_{key}", "expire_after": _EXPIRE_AFTER_S}
        components[key] = common | {"name": name, "value_template": template} | more

    for channel, unit in units.items():
        name = _name_of(channel)
        measure = {"device_class": _CLASSES[channel]} if channel in _CLASSES else {}
        measure |= {"unit_of_measurement": unit} if unit and channel != "ph" else {}  # the ph class allows no unit
        latest = f"{{% set v = value_json.sensors.get('{channel}', {{}}).get('latest') %}}"
        add(
            channel,
            name,
            latest + "{{ v.value if v and v.flag < 4 else None }}",
            state_class="measurement",
            **measure,
        )
        for index, word in enumerate(("low", "high") if channel in FORECAST_VARIABLES else ()):
            outlook = f"{{{{ value_json.outlook.get('{channel}', [None, None])[{index}] }}}}"
            add(f"{channel}_{word}", f"{name}, 24-hour {word}", outlook, **measure)
    add("alerts", "Alerts", "{{ (value_json.alerts | join(', ') or 'none active')[:255] }}")
    payload = {
        "device": {"identifiers": [device], "name": buoy, "manufacturer": "reefcast"},
        "origin": {"name": "reefcast"},
        "state_topic": topic(buoy, "health"),
        "availability": _availability(buoy, sleeps),
        "availability_mode": "all",
        "qos": 1,
        "components": components,
    }
    return Outgoing(new_id(), f"homeassistant/device/{device}/config", msgspec.json.encode(payload))
