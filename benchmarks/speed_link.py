"""What crosses a buoy's link: a month's messages, and a model from the shore. The water is synthetic."""

import numpy as np
from harbour import Harbour
from support import START, Mosquitto, Rig, Subscriber, eventually, variant
from timing import seconds

from reefcast.core.series import HourlySeries
from reefcast.messages import WEATHER_HOURS, Weather
from reefcast.simulator.estuary import water_and_weather
from reefcast.store.store import Outgoing
from reefcast_shore.weather.open_meteo import CREDIT

MONTH_DAYS = 365.25 / 12
FILLING_HOURS = 48  # until then, a forecast's history is short
COUNTED_DAYS = 8
PUBLISH_BYTES = 8  # of an MQTT 5 packet at QoS 1, besides its topic and payload
WEATHER_A_DAY = 4


def measure(table, work):
    (folder := work / "month").mkdir()
    month(table, folder)
    for size, padding_mb in (("1.1 MB", 0), ("11 MB", 10)):
        (folder := work / f"transfer{padding_mb}").mkdir()
        padding = {"padding.npy": np.random.default_rng(0).bytes(round(padding_mb * 1e6))}
        transfer(table, size, folder, variant(folder / "new.reef", padding))


def month_mb(messages, days):
    return sum(len(topic) + len(payload) + PUBLISH_BYTES for topic, payload in messages) / days * MONTH_DAYS / 1e6


def month(table, folder):
    with Mosquitto(folder) as broker:
        rig = Rig(folder, broker.mqtt)
        rig.run(FILLING_HOURS)
        with Subscriber(broker.port) as heard:
            eventually(lambda: heard.of("health") and heard.of("forecast"))
            heard.received.clear()
            rig.clock.real_s_per_hour = 0.02  # so that no message is overtaken by the next hour's
            rig.run(24 * COUNTED_DAYS)
            eventually(lambda: len(heard.of("forecast")) == 24 * COUNTED_DAYS)
    table.add(
        "A buoy sends, as MQTT messages",
        "7 variables, hourly",
        "MB a month",
        month_mb(heard.received, COUNTED_DAYS),
        most=10,
    )
    hours = START + np.arange(WEATHER_HOURS)
    sky = HourlySeries(hours, water_and_weather(hours, seed=1)[1])
    weather = Outgoing.of(Weather.of("demo", 3600 * START, sky, CREDIT))
    table.add(
        "A buoy receives", "weather", "MB a month", month_mb([(weather.topic, weather.payload)], 1 / WEATHER_A_DAY)
    )


def transfer(table, size, folder, bundle):
    harbour = Harbour(folder)
    with harbour.stack:
        harbour.start()
        table.add("`send model`, until it is installed", size, "s", seconds(lambda: harbour.send("model", bundle)))
        table.add("A buoy receives", f"a model of {size}", "MB", harbour.link.passed / 1e6)
