"""`reefcast probe`: the dockside check."""

import os
from argparse import Namespace
from contextlib import closing
from itertools import groupby
from pathlib import Path

from reefcast.alerts.blindness import unread_oxygen
from reefcast.broker import BrokerError
from reefcast.commands.service_user import USER, barred_by_unit, become_service_user
from reefcast.config import Config
from reefcast.core.flags import words_of
from reefcast.core.reading import Reading, Stamp, Value, new_id
from reefcast.core.weather import WEATHER
from reefcast.daemon import visits
from reefcast.daemon.clock import Clock
from reefcast.daemon.host import describe_system
from reefcast.daemon.timeline import follow, resume
from reefcast.downlink.configuration import in_force
from reefcast.downlink.signatures import load_public_keys
from reefcast.errors import UserError
from reefcast.lock import daemon_running
from reefcast.messages import topic
from reefcast.quality.assess import assess
from reefcast.quality.layout import Layout
from reefcast.quality.recent import RecentReadings
from reefcast.sensors.bus import Bus
from reefcast.sensors.calibration import measurements_in
from reefcast.sensors.driver import Request
from reefcast.sensors.settings import InstrumentSettings
from reefcast.store.store import Outgoing
from reefcast.uplink.echo import Echo, no_echo_advice
from reefcast.uplink.link import Link, client_id_of

_MAX_SHOWN_BYTES = 300
_MAX_PLAUSIBLE = 1e9  # of a channel that has no checks of its own; SDI-12 has room for nine digits
_FORECAST_BYTES = 12_000  # with room to spare


def _print_transcript(bus: Bus, binary: bool) -> None:
    for direction, pieces in groupby(bus.port.transcript if bus.port else [], lambda piece: piece[0]):
        data = b"".join(piece[1] for piece in pieces)[:_MAX_SHOWN_BYTES]
        print(f"  {direction:<9}{data.hex(' ') if binary else repr(data)[1:]}")


def _reasons(value: Value) -> str:
    return ", ".join(reason for reason in words_of(value.reasons) if reason != "uncompared")


def _is_plausible(value: Value) -> bool:
    """On the dock, a sonde is out of the water."""
    if value.derived:
        return True
    passed = value.good is not None or (value.is_dry and _reasons(value) == "out_of_water")
    return passed and value.value is not None and abs(value.value) < _MAX_PLAUSIBLE


def _listed(values: dict[str, Value]) -> str:
    return ", ".join(f"{name} {each.value:g} {each.unit}".strip() for name, each in values.items() if not each.derived)


def _as_weather(layout: Layout, name: str, value: Value) -> str:
    variable = WEATHER[name]
    if name not in layout.mast():
        return f"not used as weather, which needs no `variable`, and a `unit` such as {variable.unit}"
    gain, offset = layout.mast()[name]
    low, high = variable.possible
    if value.value is not None and not low <= value.value * gain + offset <= high:
        return f"not used as weather, which lies within {low:g} to {high:g} {variable.unit}; check its `unit`"
    return "used as weather"


def probe_instrument(config: Config, instrument: InstrumentSettings, recent: RecentReadings, now: Stamp) -> list[str]:
    print(f"\n{instrument.name} ({instrument.driver} on {instrument.port}); warming up and sampling can take minutes")
    with closing(Bus()) as bus:
        sample = bus.sample(instrument, Request(recent.current_values(now.utc_s), wipe=instrument.wipe_interval_s > 0))
        _print_transcript(bus, instrument.binary)
        if sample.error:
            return [f"{instrument.name} {sample.error}"]
        other_readings = bus.drivers[instrument.name].other_readings()
    layout = config.layout()
    values = assess(layout, instrument.name, measurements_in(sample), now.utc_s, recent)
    problems = []
    for name, value in values.items():
        origin = "derived " if value.derived else ""
        print(f"  {name:<21}{'-' if value.value is None else value.value} {value.unit}  {origin}{_reasons(value)}")
        if name in WEATHER:
            print(f"  {'':<21}{_as_weather(layout, name, value)}")
        if not _is_plausible(value):
            fault = _reasons(value) or ("missing" if value.value is None else "not plausible")
            problems.append(f"{name} is {fault}; check the sensor, and its `source` and `unit` in `channels`")
    if problems:
        for advice, raws in other_readings.items():
            other = assess(layout, instrument.name, measurements_in(sample._replace(values=raws)), now.utc_s, recent)
            if all(map(_is_plausible, other.values())):
                problems.append(f"{instrument.name} may need {advice}, which gives {_listed(other)}")
    if instrument.gives_time and not sample.gps_fix:
        problems.append(f"{instrument.name} has no GPS fix; give its antenna a view of the sky")
    recent.add(Reading(new_id(), now, instrument.name, values))
    return problems


def _takes_a_forecast(link: Link, config: Config) -> bool:
    padding = b" " * _FORECAST_BYTES
    try:
        if config.mqtt.protocol == "3.1.1":
            return Echo(link, config.buoy, {}).comes_back(padding)
        (answer,) = link.publish([Outgoing("", topic(config.buoy, "probe"), b'""' + padding, newest=False)])
    except (BrokerError, OSError, ValueError):  # the last is paho's, for a reason code that Mosquitto should not send
        return False
    return answer.refusal is None


def probe_broker(config: Config, beside_daemon: bool) -> list[str]:
    """As the daemon does: with its client id, unless that would cut it off, a will, QoS 1 and the retain flag."""
    test_topic = topic(config.buoy, "probe")
    client_id = client_id_of(config.buoy) + ("-probe" if beside_daemon else "")
    try:
        with closing(Link(config.mqtt, client_id, test_topic)) as link:
            (answer,) = link.publish([Outgoing("", test_topic, b"")])  # empty, so that nothing stays retained
            proven = config.mqtt.protocol == "5" or Echo(link, config.buoy, {}).comes_back()
            fits = bool(answer.refusal) or not proven or _takes_a_forecast(link, config)
            link.client.disconnect()
    except (BrokerError, OSError) as error:
        return [str(error)]
    if answer.refusal:
        return [
            f"the broker refused a message under {topic(config.buoy, '')} ({answer.refusal}); check its access rules. "
            "Under the example's, `username` must be the same as `buoy`"
        ]
    if not proven:
        return [no_echo_advice(config.buoy, "this buoy's messages")]
    if not fits:
        return [
            f"the broker does not take a message of {_FORECAST_BYTES} bytes, as forecasts need; raise its size limit"
        ]
    print(f"\nThe broker at {config.mqtt.host} accepted a test message.")
    if not link.retains:
        print("It retains nothing, so a new subscriber learns of this buoy only with its next message.")
    return []


def probe_keys(config: Config) -> list[str]:
    if config.downlink is None:
        return []
    try:
        keys = load_public_keys(Path(config.downlink.public_key_file))
    except (UserError, OSError) as error:
        return [f"no command from the shore can be obeyed: {error}"]
    print(f"Keys that may send commands: {len(keys)}.")
    return []


def main(arguments: Namespace) -> None:
    setup = in_force(arguments.config)
    config = setup.config
    clocks = Clock().read()
    timeline, _ = follow(resume(None, clocks), clocks, config.rtc)
    print(f"{arguments.config} is valid. {describe_system()}. Clock: {timeline.source}.")
    if timeline.source == "untrusted":
        print("Until it has the time from NTP or a GPS, or `rtc = true`, readings are kept out of exports.")
    if setup.source == "sent":
        print(f"Checking the configuration in force: {setup.describe()}.")
    problems = list(unread_oxygen(config.layout(), config.alerts.rules()).values())
    beside_daemon = os.access(config.state_folder, os.R_OK) and daemon_running(config.state_folder)
    if become_service_user():
        print(f"Checking as the service's user, {USER}.")
        if not os.access(arguments.config, os.R_OK):
            problems.append(f"the user {USER} cannot read {arguments.config}; give the file to that group")
        problems += filter(None, (barred_by_unit(instrument.port) for instrument in config.instrument))
    problems += probe_keys(config)
    now = timeline.stamp(clocks.monotonic_s)
    recent = RecentReadings()
    for instrument in sorted(config.instrument, key=lambda each: len(each.needs)):
        problems += probe_instrument(config, instrument, recent, now)
    problems += probe_broker(config, beside_daemon)
    if beside_daemon and visits.is_logged(config.state_folder):
        print("A service visit is under way, so no alert is raised; end it with `reefcast service end`.")
    if problems:
        raise UserError("\n- ".join(["to mend:", *problems]))
    print("All is well.")
