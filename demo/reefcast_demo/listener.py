"""A plain subscriber that prints what it receives."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from paho.mqtt import client as paho

from reefcast.broker import BrokerError, connect, new_client
from reefcast.core.reading import new_id
from reefcast.errors import UserError
from reefcast.messages import AlertSet, Forecast, topic
from reefcast.mqtt_settings import Mqtt


def _summary(forecast: Forecast) -> str:
    shown = [name for name in ("do_mgl", "temperature", "salinity") if name in forecast.variables] or [
        *forecast.variables
    ][:3]
    variables = ((name, forecast.variables[name]) for name in shown)
    spans = [f"{name} {v.low.value:.1f} to {v.high.value:.1f} {v.unit}" for name, v in variables if v.low and v.high]
    weather = " with weather" if forecast.weather == "forecast" else ""
    return f"{forecast.issued_at:%Y-%m-%d %H:%M}Z forecast by {forecast.model}{weather}, next 24 h: {', '.join(spans)}"


@contextmanager
def printing(settings: Mqtt, buoy: str) -> Iterator[None]:
    client = new_client(settings, f"reefcast-demo-{new_id()[:8]}")
    done = threading.Event()
    sequence = 0
    before = dict[str, str]()
    heard_at = time.monotonic()

    def show(_client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
        nonlocal sequence, before, heard_at
        heard_at = time.monotonic()
        with suppress(msgspec.DecodeError):
            if message.retain:  # left by an earlier run
                return
            if message.topic.endswith("forecast"):
                print(_summary(msgspec.json.decode(message.payload, type=Forecast)), flush=True)
            elif (report := msgspec.json.decode(message.payload, type=AlertSet)).sequence > sequence:
                now = {alert.name: alert.message for alert in report.active}
                for word, names in (("raised", now.keys() - before), ("cleared", before.keys() - now)):
                    for name in sorted(names):
                        print(f"{report.time:%Y-%m-%d %H:%M}Z alert {word}: {(before | now)[name]}", flush=True)
                sequence = report.sequence
                before = now

    def listen() -> None:
        while not (done.is_set() and time.monotonic() - heard_at > 0.3) and not client.loop(0.1):
            pass
        client.disconnect()

    client.on_message = show
    try:
        connect(client, settings)
    except BrokerError as error:
        raise UserError(f"{str(error).split(';')[0]}; start a broker there, or leave out --broker") from error
    client.subscribe([(topic(buoy, kind), 0) for kind in ("forecast", "alert")])
    thread = threading.Thread(target=listen, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(5)
