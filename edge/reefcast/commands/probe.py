"""`reefcast probe`: the dockside check."""

import time
from argparse import Namespace
from contextlib import closing
from itertools import groupby

from paho.mqtt.reasoncodes import ReasonCode

from reefcast.alerts.blindness import unread_oxygen
from reefcast.alerts.lookout import channels_read
from reefcast.config import Config, load_config
from reefcast.daemon.clock import Clock, Timeline
from reefcast.daemon.host import describe_system
from reefcast.errors import UserError
from reefcast.messages import new_id, topic
from reefcast.quality.assess import assess
from reefcast.quality.ring import Ring
from reefcast.quality.stations import measured_names
from reefcast.reading import Reading, Stamp
from reefcast.sensors.bus import Bus
from reefcast.sensors.settings import AquaTroll, ExoModbus, Modbus, Serial
from reefcast.uplink.connection import BrokerError, connect, new_client


def probe_instrument(config: Config, instrument: Serial, ring: Ring, now: Stamp) -> list[str]:
    print(f"\n{instrument.name} ({instrument.driver} on {instrument.port}); warming up and sampling can take minutes")
    with closing(Bus()) as bus:
        sample = bus.sample(instrument, ring.water(now.utc_s), now.monotonic_s)
        for direction, pieces in groupby(bus.port.transcript if bus.port else [], lambda piece: piece[0]):
            data = b"".join(piece[1] for piece in pieces)[:300]
            binary = isinstance(instrument, Modbus | ExoModbus | AquaTroll)
            print(f"  {direction:<9}{data.hex(' ') if binary else repr(data)[1:]}")
    if sample.error:
        return [f"{instrument.name} {sample.error}"]
    values = assess(sample, now.utc_s, ring, measured_names(config.instrument), in_service=False)
    problems = []
    ring.add(Reading(new_id(), now, instrument.name, values))
    for name, value in values.items():
        reasons = ", ".join(reason for reason in value.reasons if reason != "uncompared")
        print(
            f"  {name:<21}{'-' if value.value is None else value.value} {value.unit}  "
            f"{'derived ' * value.derived}{reasons}"
        )
        if value.good is None and not value.derived and not (reasons == "out_of_water" and value.value is not None):
            problems.append(
                f"{name} is {reasons or 'missing'}; check the sensor, and its `source` and `unit` in `channels`"
            )
    if getattr(instrument, "gps_time", False) and not sample.gps_fix:
        problems.append(f"{instrument.name} has no GPS fix; give its antenna a view of the sky")
    return problems


def probe_broker(config: Config) -> list[str]:
    client, answers = new_client(config.mqtt, f"reefcast-probe-{new_id()[:8]}"), list[ReasonCode]()
    client.on_publish = lambda _client, _data, _mid, reason, _properties: answers.append(reason)
    try:
        connect(client, config.mqtt)
    except BrokerError as error:
        return [str(error)]
    client.publish(topic(config.buoy, "probe"), "{}", qos=1)
    deadline = time.monotonic() + 10
    while not answers and time.monotonic() < deadline and not client.loop(0.2):
        pass
    client.disconnect()
    if not answers or answers[0].is_failure:
        return [f"the broker did not accept a message under {topic(config.buoy, '')}; check its access rules"]
    print(f"\nThe broker at {config.mqtt.host} accepted a test message.")
    return []


def main(arguments: Namespace) -> None:
    config, clock, ring = load_config(arguments.config), Clock(), Ring()
    timeline = Timeline.resume(clock, None)
    timeline.follow(clock, config.rtc)
    print(f"{arguments.config} is valid. {describe_system()}. Clock: {timeline.source}.")
    now = timeline.stamp(clock.monotonic_s())
    problems = list(unread_oxygen(config.instrument, channels_read(config.alerts.rules())).values())
    for instrument in sorted(config.instrument, key=lambda each: len(each.needs)):
        problems += probe_instrument(config, instrument, ring, now)
    if problems := problems + probe_broker(config):
        raise UserError("\n- ".join(["to mend:", *problems]))
    print("All is well.")
