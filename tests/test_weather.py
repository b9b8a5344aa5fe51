"""From a weather service's stand-in, through `watch` and Mosquitto, to a buoy's forecast. All of it is synthetic."""

import json
import signal
from contextlib import contextmanager
from datetime import datetime

import jsonschema
import msgspec
import numpy as np
import pandas as pd
import pytest
from harbour import guarded_broker
from open_meteo import OpenMeteo
from support import ROOT, START, Mosquitto, eventually, get, reefcast
from test_parity import rows_of

from reefcast.core.series import HourlySeries
from reefcast.core.weather import WEATHER, WEATHER_VARIABLES
from reefcast.messages import WEATHER_HOURS, Weather, schema_of
from reefcast.outlets.files import write_hourly
from reefcast.sensors.settings import Channel
from reefcast.simulator.estuary import water_and_weather
from reefcast_shore.archive import weather as kept_weather
from reefcast_shore.archive.database import Archive
from reefcast_shore.settings import load_watch_config
from reefcast_shore.watch import watching

HOURS = START + np.arange(400)
SKY = water_and_weather(HOURS, seed=1)[1]  # over the rig's water
SKY[:, [2, 4, 6]] = SKY[:, [2, 4, 6]].round()  # as the service gives them


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path, guarded_broker(tmp_path, "demo")) as mosquitto:
        yield mosquitto


@pytest.fixture
def service():
    with OpenMeteo(HOURS, SKY) as service:
        yield service


def write_watch(folder, broker, weather, mqtt=""):
    login = f'port = {broker.port}\nusername = "watch"\npassword_file = "password"\n{mqtt}'
    text = f'port = 0\n[mqtt]\nhost = "127.0.0.1"\n{login}\n{weather}\n[positions]\ndemo = [37.21987, -76.39123]\n'
    (folder / "watch.toml").write_text(text)
    return load_watch_config(folder / "watch.toml")


@contextmanager
def served(rig, heard, config):
    """The rig's clock waits for `watch`, as a real one would."""

    def has_fresh_weather():
        fetched = [datetime.fromisoformat(each["fetched_at"]).timestamp() for each in heard.of("weather")]
        return fetched and rig.clock.true_s - fetched[-1] <= 7 * 3600

    advance = rig.clock.advance
    with watching(config, lambda: rig.clock.true_s) as (address, subscriber):
        rig.clock.advance = lambda seconds: (eventually(has_fresh_weather), advance(seconds))
        eventually(lambda: has_fresh_weather() and "demo" in subscriber.desk.weather)
        yield address
    rig.clock.advance = advance


def publish(heard, hour, **changes):
    message = Weather.of("demo", 3600.0 * (START + hour), HourlySeries(HOURS, SKY).part(slice(hour, hour + 43)), "")
    payload = json.dumps(msgspec.to_builtins(message) | changes)
    heard.client.publish("reefcast/demo/weather", payload, qos=1, retain=True).wait_for_publish()


def forecasts_in(heard, count):
    eventually(lambda: len({each["id"] for each in heard.of("forecast")}) == count)
    return sorted({each["id"]: each for each in heard.of("forecast")}.values(), key=lambda each: each["issued_at"])


def hindcast(rig, folder, hours, *options):
    write_hourly(folder / "water.csv", HourlySeries(rig.hours[:hours], rig.values[:hours]))
    said = reefcast("hindcast", "water.csv", "--position=37.2,-76.4", "--out", "out.csv", *options, cwd=folder)
    return pd.read_csv(folder / "out.csv"), said


def assert_same(forecasts, expected):
    found = rows_of(forecasts)
    pd.testing.assert_frame_equal(found, expected.tail(len(found)).reset_index(drop=True), atol=1e-3, rtol=0)


@pytest.mark.slow
def test_the_daemon_gives_the_forecasts_of_hindcast_with_the_weather_that_watch_kept(
    rig, broker, heard, service, tmp_path
):
    with served(rig, heard, write_watch(tmp_path, broker, service.settings)):
        rig.run(100)
        rig.run(60)
        forecasts = forecasts_in(heard, 149)
    reefcast("watch", "--config", "watch.toml", "--export", "demo", "--out", "demo.csv", cwd=tmp_path)
    kept = pd.read_csv(tmp_path / "demo.weather.csv", index_col="time")
    assert tuple(kept) == WEATHER_VARIABLES and kept.index[0] == "2026-07-10T00:00:00Z"
    np.testing.assert_allclose(kept, SKY[: len(kept)])

    expected, said = hindcast(rig, tmp_path, 160, "--weather", "demo.weather.csv")
    assert "flatter" in said and len(expected) == len(rows_of(forecasts))
    assert_same(forecasts, expected)
    assert {forecast["weather"] for forecast in forecasts} == {"forecast"}
    assert (expected.value - hindcast(rig, tmp_path, 160)[0].value).abs().max() > 0.1
    assert not any(each.get("weather_share") for each in forecasts[24]["variables"].values())  # nothing is proved yet
    assert {(query["latitude"], query["longitude"]) for query in service.queries} == {("37.22", "-76.39")}
    assert len(service.queries) <= 160 / 6 + 1
    schema = json.loads((ROOT / "docs/schemas/weather.json").read_text())
    assert schema == json.loads(schema_of("weather"))
    jsonschema.validate(heard.of("weather")[-1], schema)


def test_with_stale_weather_or_no_true_time_it_forecasts_as_with_none(rig, heard, tmp_path):
    for hour in range(0, 84, 12):
        publish(heard, hour)
        rig.run(12)
    rig.run(20)
    forecasts = forecasts_in(heard, 93)
    assert [each["weather"] for each in forecasts[-14:]] == ["forecast"] + ["stale"] * 13
    without = hindcast(rig, tmp_path, 104)[0]
    last = rows_of(forecasts[-1:]).merge(without, on=["issued_at", "valid_at", "variable"])
    own = last[last.variable.map(lambda name: not forecasts[-1]["variables"][name].get("naive_share"))]
    assert len(own) > 24 and np.allclose(own.value_x, own.value_y, atol=0.02)

    publish(heard, 104)
    rig.reboot(trusted=False)
    rig.run(13)
    assert {each["weather"] for each in forecasts_in(heard, 95) if not each["time_trusted"]} == {"stale"}


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("wind_speed is not within", {"values": {"wind_speed": [500] * 43}}),
        ("future", {"fetched_at": "2027-07-10T00:00:00Z"}),
        ("another buoy", {"buoy": "south"}),
        ("over 4000 bytes", {"padding": "x" * 10_000}),
    ],
)
def test_unsound_weather_is_not_taken_and_health_says_why(rig, heard, cause, changes):
    publish(heard, 0, **changes)
    rig.run(13)
    assert {each["weather"] for each in forecasts_in(heard, 2)} == {"none"}
    eventually(lambda: cause in "".join(heard.of("health")[-1]["model_warnings"]))
    publish(heard, 13)
    rig.run(3)
    assert forecasts_in(heard, 5)[-1]["weather"] == "forecast"
    eventually(lambda: not heard.of("health")[-1]["model_warnings"])


def test_a_buoy_that_sleeps_has_the_weather_by_its_next_wake(rig, heard):
    rig.run(11)
    publish(heard, 11)
    rig.run(1, once=True)
    heard.client.publish("reefcast/demo/weather", b"", qos=1, retain=True).wait_for_publish()
    rig.run(1, once=True)
    assert forecasts_in(heard, 2)[-1]["weather"] == "forecast"


@pytest.mark.parametrize(
    ("unit", "gain", "variable", "source"),
    [("kPa", 0.1, None, "mast"), ("kPa", 0.1, "none", "none"), ("dbar", 0.1, None, "none"), ("", 0.001, None, "none")],
)
def test_a_mast_supplies_the_past_and_a_waters_pressure_does_not(rig, heard, tmp_path, unit, gain, variable, source):
    sonde = rig.config.instrument[0]
    sonde = msgspec.structs.replace(
        sonde, columns=[*sonde.columns, Channel(name="pressure", unit=unit, variable=variable)]
    )
    rig.set(instrument=[sonde])
    (virtual,) = rig.sonde.instruments
    water = virtual.read_values
    virtual.settings = sonde
    virtual.read_values = lambda: water() | {"pressure": gain * SKY[round(rig.clock.true_s / 3600) - START, 3]}
    rig.run(20)
    assert forecasts_in(heard, 9)[-1]["weather"] == source
    published = heard.of("observation")[-1]["values"]["pressure"]
    assert published["unit"] == unit and published["value"] == pytest.approx(gain * SKY[19, 3], abs=1e-3)


def test_the_longest_message_is_under_2_kb():
    longest = [[-69.9, 89.9, 359, 1089.9, 1499, 399.9, 100]] * WEATHER_HOURS
    series = HourlySeries(HOURS[:WEATHER_HOURS], np.array(longest, float))
    message = Weather.of("b" * 48, 3600.0 * START, series, "Weather data by Open-Meteo.com, CC BY 4.0")
    assert len(msgspec.json.encode(message)) < 2000 and list(message.values) == list(WEATHER)


def test_the_archive_keeps_the_last_forecast_that_was_a_day_ahead(tmp_path):
    archive = Archive(tmp_path)
    with archive.writing() as database:
        for made in [0, 6, 12, 18, 6, 24, 30]:  # one comes again, as a retained message does
            kept_weather.keep(database, "north", HourlySeries(made + np.arange(43), np.full((43, 7), float(made))))
        kept = kept_weather.since(database, "north")
    assert kept.values[:, 0].tolist() == [0] * 30 + [6] * 6 + [12] * 6 + [18] * 6 + [24] * 6 + [30] * 19


def test_nothing_is_fetched_until_it_is_configured(rig, broker, heard, service, tmp_path):
    with watching(write_watch(tmp_path, broker, ""), lambda: rig.clock.true_s):
        rig.run(13)
        assert forecasts_in(heard, 2)[-1]["weather"] == "none"
    assert not heard.of("weather")


def test_a_failing_service_is_shown_without_the_key_and_asked_seldom(broker, heard, service, tmp_path):
    (tmp_path / "key").write_text("s3cret&x=1\n")
    now_s = [3600.0 * START]
    service.reply = 429, {"error": True, "reason": "Daily API request limit exceeded for s3cret&x=1."}
    config = write_watch(tmp_path, broker, service.settings + 'key_file = "key"')
    with watching(config, lambda: now_s[0]) as (address, _):

        def problems():
            return "".join(get(address, "/api/fleet")["problems"])

        eventually(lambda: "request limit exceeded" in problems())
        assert "s3cret" not in problems() and [query["apikey"] for query in service.queries] == ["s3cret&x=1"]
        for reply, cause in [((200, b"<html>"), "no usable weather"), ((502, b""), "answered 502")]:
            service.reply = reply
            now_s[0] += 3601
            eventually(lambda cause=cause: cause in problems())
        service.reply = None
        service.knows_wind_units = False
        now_s[0] += 901
        eventually(lambda: heard.of("weather") and not problems())
    assert len(service.queries) == 4 and heard.of("weather")[0]["values"]["wind_speed"] == SKY[2:45, 1].tolist()


def test_a_broker_that_refuses_the_weather_is_shown(broker, service, tmp_path):
    (tmp_path / "acl").write_text((tmp_path / "acl").read_text().replace("topic write reefcast/+/weather", ""))
    broker.process.send_signal(signal.SIGHUP)
    with watching(write_watch(tmp_path, broker, service.settings), lambda: 3600.0 * START) as (address, _):
        eventually(lambda: "write reefcast/+/weather" in "".join(get(address, "/api/fleet")["problems"]))


def test_the_page_draws_wind_and_sun_with_the_credit(rig, broker, heard, service, browser, tmp_path):
    with served(rig, heard, write_watch(tmp_path, broker, service.settings)) as address:
        rig.run(50)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto(f"{address}#demo")
        page.wait_for_selector(".weather canvas")
        card = page.locator(".chart").first
        assert card.locator("a").get_attribute("href") == "https://open-meteo.com/"
        water, weather = (card.locator(f"{name} .u-over").bounding_box() for name in (".plot", ".weather"))
        assert weather["y"] > water["y"] and (weather["x"], weather["width"]) == (water["x"], water["width"])
        drawn = get(address, "/api/buoy/demo/charts")["weather"]
        slots = np.searchsorted(HOURS, np.array(drawn["times_s"]) // 3600)
        np.testing.assert_allclose(drawn["wind"], SKY[slots, 1], atol=0.11)


def test_past_weather_is_fetched_by_the_year(broker, tmp_path):
    new_year = int(np.datetime64("2025-12-30T00", "h").astype(int))
    command = "weather", "--position=37.2,-76.4", "--config", "watch.toml", "--out", "w.csv"
    with OpenMeteo(new_year + np.arange(100), SKY[:100]) as service:
        write_watch(tmp_path, broker, service.settings)
        said = reefcast(*command, "--from", "2025-12-31", "--to", "2026-01-01", cwd=tmp_path)
        assert "Open-Meteo.com" in said and len(service.queries) == 2
        for first, last, cause in [
            ("2026-01-02", "2026-01-01", "in that order"),
            ("01/02/2026", "2026-01-01", "2025-06-30"),
            ("1950-01-01", "2026-01-01", "20 years"),
            ("2024-01-01", "2024-01-01", "no weather for those days"),
        ]:
            assert cause in reefcast(*command, "--from", first, "--to", last, cwd=tmp_path, ok=False)
    assert "cannot reach" in reefcast(*command, "--from", "2026-01-01", "--to", "2026-01-01", cwd=tmp_path, ok=False)
    table = pd.read_csv(tmp_path / "w.csv", index_col="time")
    assert table.index[0] == "2025-12-31T00:00:00Z"
    np.testing.assert_allclose(table, SKY[24:72])
