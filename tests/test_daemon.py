"""The real daemon, a pseudo-terminal and Mosquitto."""

import csv
import ctypes
import json
import os
import queue
import re
import signal
import socket
import threading
import time
import uuid
from contextlib import closing
from pathlib import Path

import jinja2
import jsonschema
import numpy as np
import pandas as pd
import pytest
from support import REEFCAST, ROOT, START, Rig, config_text, eventually, process, reefcast

from reefcast.core.flags import Reason
from reefcast.core.times import iso
from reefcast.core.variables import DO_MGL, FORECAST_VARIABLES, PH
from reefcast.daemon.clock import Clock
from reefcast.daemon.loop import Daemon
from reefcast.daemon.visits import start_visit
from reefcast.messages import MESSAGES, schema_of
from reefcast.sensors.bus import Bus
from reefcast.sensors.driver import Request
from reefcast.sensors.exo import ExoModbus
from reefcast.sensors.ezo import Ezo
from reefcast.sensors.line import Line
from reefcast.sensors.nmea import Nmea, checksum
from reefcast.simulator.instruments import VIRTUAL, Virtual
from reefcast.simulator.terminal import VirtualPort


def forecasts(heard, count):
    eventually(lambda: len(heard.of("forecast")) >= count)
    return sorted(heard.of("forecast"), key=lambda forecast: forecast["issued_at"])


def hours_known(forecast):
    return sum(value is not None for value in forecast["history"]["temperature"]["value"])


def test_messages_fit_their_published_schemas(rig, heard):
    rig.values[5, PH] = np.nan
    rig.values[7, 0] = 44
    rig.run(14)
    forecast = forecasts(heard, 3)[-1]
    for kind in MESSAGES:
        published = (ROOT / f"docs/schemas/{kind}.json").read_bytes()
        assert published == schema_of(kind), "run: python -m reefcast.messages docs/schemas"
        assert heard.of(kind)
        for message in heard.of(kind):
            jsonschema.validate(message, json.loads(published))
    assert (forecast["issued_at"], forecast["valid_at"][0]) == (
        "2026-07-10T13:00:00Z",
        "2026-07-10T14:00:00Z",
    )
    assert forecast["history"]["ph"]["value"][-14:] == [None if np.isnan(x) else x for x in rig.values[:14, PH]]
    assert forecast["history"]["temperature"]["flag"][-7] == 4
    eventually(
        lambda: [payload for topic, payload in heard.received if topic.endswith("status")] == [b"online", b"offline"]
    )


def test_a_restart_changes_no_forecast_or_band(rig, heard, tmp_path):
    rig.run(60)
    (tmp_path / "other").mkdir()
    other = Rig(tmp_path / "other", rig.config.mqtt)
    other.set(buoy="other")
    other.run(35)
    other.reboot()
    other.run(25)
    steady, restarted = (
        [f["variables"] for f in forecasts(heard, 98) if f["buoy"] == name] for name in ("demo", "other")
    )
    assert steady == restarted


def test_a_dead_sensor_stops_only_its_own_forecast(rig, heard):
    rig.values[14:, PH] = np.nan
    rig.run(22)
    assert ["ph" in forecast["variables"] for forecast in forecasts(heard, 11)] == [True] * 8 + [False] * 3
    assert len(forecasts(heard, 11)[-1]["variables"]) == 6
    assert eventually(lambda: heard.of("health")[-1]["sensors"]["ph"]["good_age_s"] == 8 * 3600)


def test_with_faster_sampling_the_hour_waits_for_a_nearer_reading(rig, heard):
    rig.set(sample_minutes=15)
    (sensor,) = rig.sonde.instruments
    water = sensor.read_values

    def with_minutes():  # pH shows the minute; it is lost at the top of the hour and the quarter before
        minute = round(rig.clock.true_s % 3600 / 60)
        return {name: value for name, value in water().items() if name != "ph"} | (
            {"ph": 8 + minute / 1000} if minute in (15, 30) else {}
        )

    sensor.read_values = with_minutes
    rig.run(13)
    assert set(forecasts(heard, 2)[-1]["history"]["ph"]["value"][-13:]) == {8.015}
    assert len(rig.readings()) == 50


def test_a_slow_instrument_delays_no_other_past_the_hour(rig, heard, tmp_path):
    slow = Line(name="slow", port=str(tmp_path / "slow"), columns=["turbidity"], poll="?", timeout_s=300)
    rig.run(12)
    rig.set(instrument=[*rig.config.instrument, slow])
    daemon = Daemon(rig.config, rig.clock)
    with rig.sonde, VirtualPort(tmp_path / "slow"):
        thread = threading.Thread(target=daemon.run)
        thread.start()
        eventually(lambda: len(heard.of("observation")) == 13)
        rig.clock.advance(1801)
        assert hours_known(forecasts(heard, 2)[-1]) == 13
        daemon.stop()
        thread.join()


def test_ezo_circuits_are_sampled_in_the_order_that_compensation_needs(rig, tmp_path):
    names = ("do_mgl", "salinity", "temperature")
    circuits = [Ezo(name=name, port=str(tmp_path / name), columns=[name]) for name in names]
    virtual = [VIRTUAL["ezo"](circuit, {"do_mgl": 6, "salinity": 30, "temperature": 18}.copy) for circuit in circuits]
    rig.set(instrument=circuits)
    with (
        VirtualPort(tmp_path / names[0], virtual[0]),
        VirtualPort(tmp_path / names[1], virtual[1]),
        VirtualPort(tmp_path / names[2], virtual[2]),
    ):
        rig.run(1)
    assert virtual[0].compensation == {"T": "18.00", "S": "30.00"}
    assert rig.readings()[-1].values["do_percent"].value == pytest.approx(75.9, abs=0.1)


def test_a_stale_clock_is_marked_and_then_corrected(rig, heard):
    rig.run(20)
    rig.reboot(off_hours=72, trusted=False)
    rig.run(14)
    untrusted = [f for f in forecasts(heard, 9 + 3) if not f["time_trusted"]]
    assert [hours_known(forecast) for forecast in untrusted] == [
        12,
        13,
        14,
    ]  # none of the three-day-old hours
    before = [reading.id for reading in rig.readings()]

    def network_time():
        rig.clock.has_network_time = True
        rig.clock.error_s = 0

    rig.at(1.2, network_time)
    rig.run(4)  # which the correction cuts short
    rig.run(2)
    readings = rig.readings()
    assert [round(r.stamp.utc_s / 3600) - START for r in readings] == [*range(20), *range(92, 110)]
    assert all(r.stamp.trusted for r in readings) and [r.id for r in readings][:34] == before
    eventually(lambda: len(heard.of("observation")) >= 38 + 16)
    sent = [o for o in heard.of("observation") if o["reading_id"] == before[20]]
    assert [(o["time"], o["time_trusted"], o["revision"]) for o in sent] == [
        ("2026-07-10T20:00:00Z", False, 0),
        ("2026-07-13T20:00:00Z", True, 1),
    ]
    assert hours_known(forecasts(heard, 1)[-1]) == 18


@pytest.mark.parametrize("step_h", [-2, 5])
def test_a_better_source_redates_only_the_readings_that_were_wrong(rig, step_h):
    rig.set(rtc=True)
    rig.clock.has_network_time = False

    def network_time():
        rig.clock.has_network_time = True
        rig.clock.error_s = 0

    rig.at(3.2, lambda: setattr(rig.clock, "error_s", 3600 * step_h))
    rig.at(6.2, network_time)
    rig.run(14)
    readings = rig.readings()
    assert [round(r.stamp.utc_s / 3600) - START for r in readings] == list(range(14))
    assert [r.revision for r in readings] == [0] * 4 + [1] * 3 + [0] * 7
    assert [r.values["ph"].value for r in readings] == rig.values[:14, PH].tolist()


def test_earlier_offline_boots_stay_untrusted_and_an_rtc_needs_no_network(rig, tmp_path):
    rig.reboot(trusted=False)
    rig.run(2)
    rig.reboot(trusted=False)
    rig.set(rtc=True)
    rig.run(2)
    assert [r.stamp.trusted for r in rig.readings()] == [False, False, True, True]
    reefcast("export", "--config", rig.config_file, "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").time.tolist() == ["2026-07-10T02:00:00Z", "2026-07-10T03:00:00Z"]


def test_a_gps_sets_the_time(rig, tmp_path):
    class Receiver(Virtual):
        def stream(self):
            body = time.strftime(
                "GPRMC,%H%M%S.000,A,3712.0,N,07624.0,W,0,0,%d%m%y,,,A", time.gmtime(rig.clock.true_s)
            ).encode()
            return b"$%b*%b\r\n" % (body, checksum(body))

    rig.reboot(off_hours=50, trusted=False)
    rig.set(instrument=[*rig.config.instrument, Nmea(name="gps", port=str(tmp_path / "gps"), gps_time=True)])
    with VirtualPort(tmp_path / "gps", Receiver(None, dict)):
        rig.run(1)
    (reading,) = rig.readings()
    assert reading.stamp.trusted and reading.stamp.utc_s == pytest.approx((START + 50) * 3600, abs=20)


def test_once_forecasts_only_with_trusted_time(rig, heard):
    rig.run(12)
    rig.reboot()
    rig.run(1, once=True)
    assert forecasts(heard, 2)[-1]["issued_at"] == iso((START + 12) * 3600)
    rig.reboot(trusted=False)
    for _ in range(13):
        rig.run(1, once=True)
    assert len(rig.readings()) == 26 and len(heard.of("forecast")) == 2


def test_a_service_visit_flags_readings_holds_alerts_frees_the_port_and_expires(rig, heard, tmp_path):
    rig.values[:, [4, 5]] *= 1.8
    rig.values[14:17, DO_MGL] = 1.0  # the bucket
    probes = []
    rig.at(13.2, lambda: start_visit(rig.config.state_folder, rig.clock, 3.2 * 3600))
    rig.at(14.7, lambda: probes.append(reefcast("probe", "--config", rig.config_file)))
    rig.run(20)
    assert "All is well" in probes[0]
    assert [bool(r.values["ph"].reasons & Reason.SERVICE) for r in rig.readings()] == [False] * 14 + [True] * 3 + [
        False
    ] * 3
    assert forecasts(heard, 9)[-1]["history"]["do_mgl"]["value"][-6:-3] == [None] * 3
    assert not any(report["active"] for report in heard.of("alert"))
    assert heard.of("health")[-1]["days_since_service"] == 0.1
    reefcast("export", "--config", rig.config_file, "--out", tmp_path / "good.csv")
    reefcast("export", "--config", rig.config_file, "--out", tmp_path / "raw.csv", "--raw")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "good.csv")[list(FORECAST_VARIABLES)],
        np.delete(rig.values[:20], [14, 15, 16], axis=0),
        atol=1e-4,
    )
    raw = list(csv.DictReader((tmp_path / "raw.csv").read_text().splitlines()))
    assert len(raw) == 20 * 7 and sum(row["flag"] == "4" for row in raw) == 3 * 7


def test_the_port_is_free_once_service_start_returns(rig, heard):
    rig.config_file.write_text(config_text(rig.config))
    with rig.sonde, process([*REEFCAST, "run", "--config", rig.config_file]):
        eventually(lambda: heard.of("observation"))
        (sonde,) = rig.config.instrument
        with closing(Bus()) as bus:
            assert "is busy" in bus.sample(sonde, Request({})).error
            reefcast("service", "start", "--config", rig.config_file)
            assert bus.sample(sonde, Request({})).error is None


def test_the_command_notifies_systemd_refuses_a_twin_and_ends_on_sigterm_mid_sample(rig, heard, tmp_path):
    rig.config_file.write_text(config_text(rig.config, timeout_s=300))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, VirtualPort(tmp_path / "sonde"):
        systemd.bind(f"\0reefcast-test-{os.getpid()}")
        systemd.settimeout(60)
        command = [*REEFCAST, "run", "--config", rig.config_file]
        environment = os.environ | {"NOTIFY_SOCKET": f"@reefcast-test-{os.getpid()}"}
        with process(command, env=environment) as daemon:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            assert "another reefcast is running" in reefcast("run", "--config", rig.config_file, ok=False)
            eventually(lambda: heard.of("health"))
            assert "no forecast yet" in reefcast("status", "--check", "--config", rig.config_file)
            daemon.send_signal(signal.SIGTERM)
            assert daemon.wait(30) == 0
    assert "not running" in reefcast("status", "--check", "--config", rig.config_file, ok=False)


@pytest.mark.parametrize(("state", "error_us", "trusted"), [(0, 5000, True), (5, 5000, True), (5, 16_000_000, False)])
def test_chrony_is_trusted_without_rtcsync(state, error_us, trusted):
    def adjtimex(timex):  # `maxerror` is the fourth field, after an int and two longs
        ctypes.cast(timex, ctypes.POINTER(ctypes.c_long))[3] = error_us
        return state

    clock = Clock()
    clock._adjtimex = adjtimex
    assert clock.synchronised() == trusted


@pytest.mark.parametrize("trusted", [True, False])
def test_a_buoy_that_sleeps_wipes_every_six_hours(rig, tmp_path, trusted):
    exo = ExoModbus(port=str(tmp_path / "exo"), columns=["temperature"], settle_s=0, wipe_s=0, sample_s=0)
    sonde = VIRTUAL["exo_modbus"](exo, {"temperature": 20}.copy)
    rig.set(instrument=[exo])
    wipes = []
    with VirtualPort(tmp_path / "exo", sonde):
        for _ in range(8):
            rig.reboot(trusted=trusted)
            rig.run(1, once=True)
            wipes.append(sonde.wipes)
    assert wipes == [1] * 6 + [2] * 2


def test_the_real_clock_agrees_with_the_kernels_own_files():
    clocks = Clock().read()
    uptime_s = float(Path("/proc/uptime").read_text().split()[0])
    booted_s = int(re.search(r"btime (\d+)", Path("/proc/stat").read_text())[1])
    assert clocks.monotonic_s == pytest.approx(uptime_s, abs=30)
    assert clocks.wall_offset_s == pytest.approx(booted_s, abs=30)
    assert uuid.UUID(clocks.boot) and clocks.boot == Clock().boot


def test_home_assistant_accepts_every_entity(rig, heard):
    rig.set(home_assistant=True)
    rig.values[12, 1] = 99
    rig.run(13)
    eventually(
        lambda: any(health["outlook"] and health["time"].startswith("2026-07-10T12") for health in heard.of("health"))
    )
    config = heard.of("config")[-1]
    health = heard.of("health")[-1]
    assert (
        config["device"]["identifiers"] and config["origin"]["name"] and config["state_topic"] == "reefcast/demo/health"
    )
    classes_and_units = {  # a class allows only its own units, and `ph` allows none
        "temperature": ("temperature", "°C"),
        "salinity": (None, "PSU"),
        "vertical_velocity": (None, "m/s"),
        "tide": ("distance", "m"),
        "do_percent": (None, "%"),
        "do_mgl": (None, "mg/L"),
        "ph": ("ph", None),
        "alerts": (None, None),
    }
    states = {}
    for key, entity in config["components"].items():
        assert (
            entity["platform"] == "sensor"
            and entity["unique_id"].endswith(key)
            and 3600 < entity["expire_after"] < 4 * 3600
        )
        channel = key.removesuffix("_low").removesuffix("_high")
        assert (entity.get("device_class"), entity.get("unit_of_measurement")) == classes_and_units[channel]
        states[key] = jinja2.Template(entity["value_template"], undefined=jinja2.StrictUndefined).render(
            value_json=health
        )
    assert float(states["ph"]) == rig.values[12, PH] and states["salinity"] == "None"
    assert float(states["do_mgl_low"]) < float(states["do_mgl_high"])


@pytest.mark.parametrize("once", [False, True])
def test_home_assistant_is_told_when_the_buoy_is_dead(rig, heard, once):
    rig.set(home_assistant=True)
    rig.run(1, once)
    config = eventually(lambda: heard.of("config"))[-1]
    *by_status, by_age = config["availability"]
    assert by_status == ([] if once else [{"topic": "reefcast/demo/status"}]) and config["availability_mode"] == "all"
    template = jinja2.Template(by_age["value_template"], undefined=jinja2.StrictUndefined)
    names = {"value_json": heard.of("health")[-1], "as_timestamp": lambda time: pd.Timestamp(time).timestamp()}
    assert [template.render(now=iso(3600 * (START + h)).__str__, **names) for h in (2, 3)] == ["online", "offline"]


def test_a_visit_expires_on_a_buoy_that_sleeps(rig):
    rig.config.state_folder.mkdir()
    start_visit(rig.config.state_folder, rig.clock, 2.5 * 3600)
    for _ in range(4):
        rig.run(1, once=True)
        rig.reboot()
    assert [bool(r.values["ph"].reasons & Reason.SERVICE) for r in rig.readings()] == [True, True, True, False]


@pytest.mark.parametrize(
    ("seconds", "news_at_look", "waits_s"),
    [(3600, None, [2, 2, 2]), (3600, 1, [2]), (3600, 2, [2, 2]), (2.5, None, [2, 0.5]), (-1, None, [0])],
)
def test_the_real_clock_looks_for_a_visit_every_two_seconds(seconds, news_at_look, waits_s):
    waited = []

    class NoEvents:
        def get(self, timeout):
            waited.append(timeout)
            raise queue.Empty

    assert Clock().wait(NoEvents(), seconds, False, lambda: len(waited) == news_at_look) is None
    assert waited == waits_s
