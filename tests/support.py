"""Real things for tests to use: a Mosquitto, an independent subscriber and a daemon in synthetic water."""

import csv
import http.client
import io
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
import numpy as np
import pytest
from paho.mqtt import client as paho

from reefcast.core.series import HourlySeries, as_readings
from reefcast.daemon.loop import Daemon
from reefcast.forecast import bundle
from reefcast.forecast.installed import GENERAL, install
from reefcast.mqtt_settings import Mqtt
from reefcast.sensors.drivers import DRIVERS
from reefcast.simulator.buoy import replayed, virtual_buoy
from reefcast.simulator.clock import FastClock
from reefcast.simulator.estuary import POSITION, estuary
from reefcast.store import queries
from reefcast_demo.broker import free_port

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
REEFCAST = [sys.executable, "-m", "reefcast"]
START = int(np.datetime64("2026-07-10T00", "h").astype(int))
DRIVER_NAMES = [settings.__struct_config__.tag for settings in DRIVERS]
needs_shared = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="the third-party data is not beside the checkout"
)


def tool(name):
    found = shutil.which(
        name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin:{Path(sys.executable).parent}:{ROOT}/.venv/conda/bin"
    )
    if not found:
        unavailable(f"{name} is not installed")
    return found


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def reefcast(*arguments, ok=True, **options):
    done = subprocess.run([*REEFCAST, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout if ok else done.stderr


def eventually(condition, timeout_s=60, step_s=0.02):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(step_s)
    return result


@contextmanager
def process(command, **options):
    with subprocess.Popen([str(part) for part in command], **options) as child:
        try:
            yield child
        finally:
            child.kill()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self._file = folder / "mosquitto.conf"
        self.mqtt = Mqtt(host="127.0.0.1", port=self.port)
        self.configure(settings)

    def configure(self, settings):
        user = "user root\n" if os.geteuid() == 0 else ""
        self._file.write_text(f"{user}set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n")

    def __enter__(self):
        self.process = subprocess.Popen([tool("mosquitto"), "-c", self._file], stderr=subprocess.DEVNULL)
        eventually(lambda: listening(self.port))
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


class Subscriber:
    """Plain paho and plain json, so that it shares no code with the product."""

    def __init__(self, port, topic="#", client_id="", login=None):
        self.received = []
        ready = threading.Event()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, clean_session=not client_id)
        self.client.on_message = lambda _c, _d, message: self.received.append((message.topic, message.payload))
        self.client.on_connect = lambda client, *_: client.subscribe(topic, 1)
        self.client.on_subscribe = lambda *_: ready.set()
        self.client.reconnect_delay_set(0.1, 0.5)
        if login:
            self.client.username_pw_set(*login)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert ready.wait(30)

    def of(self, kind):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return [
            json.loads(payload, parse_constant=refuse)
            for topic, payload in list(self.received)
            if topic.endswith(f"/{kind}")
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


class Posted(NamedTuple):
    title: str
    priority: str
    text: str
    at_s: float


class LocalService:
    """Its `_server` answers in a thread while the block lasts."""

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Phone(LocalService):
    """A webhook. `answer` gives the status for each notice; or None, for a reply that drips and never ends."""

    def __init__(self):
        self.notices = []
        self.heartbeats = 0
        self.answer = lambda notice: 200
        self.now_s = time.time
        phone = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                phone.heartbeats += 1
                self.send_response(200)
                self.end_headers()

            def do_POST(self):
                text = self.rfile.read(int(self.headers["Content-Length"])).decode()
                notice = Posted(self.headers["Title"], self.headers["Priority"], text, phone.now_s())
                status = phone.answer(notice)
                if status is None:
                    with suppress(OSError):
                        for _ in range(600):
                            self.wfile.write(b"H")
                            time.sleep(0.1)
                    return
                if status == 200:
                    phone.notices.append(notice)
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/topic"

    def titled(self, words):
        return [notice for notice in self.notices if words in notice.title]


def get(address, path, **headers):
    """Its JSON, or the rows of its CSV; or else its status."""
    with closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        if response.status != 200:
            return response.status
        return list(csv.DictReader(io.StringIO(response.read().decode()))) if ".csv" in path else json.load(response)


def kept(address, buoy, channel):
    """That channel's rows among the readings that `watch` has kept."""
    rows = get(address, f"/api/buoy/{buoy}/readings.csv")
    return [] if isinstance(rows, int) else [row for row in rows if row["channel"] == channel]


@contextmanager
def no_room():
    """The kernel refuses every write to a file, as it does on a full disk."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


class Rig:
    """The real daemon, in this process, with a virtual sonde and a fast clock. Change `values` to change the water."""

    def __init__(self, folder, mqtt, hours=400):
        self.hours = START + np.arange(hours)
        self.values = estuary(self.hours, seed=1)
        self.clock = FastClock(START * 3600.0)
        self.config, self.sonde = virtual_buoy(folder, self._water().values, self._read_values, mqtt, POSITION)
        self.config_file = folder / "reefcast.toml"
        self.config_file.write_text(config_text(self.config))

    def _water(self):
        return as_readings(HourlySeries(self.hours, self.values))

    def _read_values(self):
        return replayed(self._water(), 3600, lambda: self.clock.true_s)()

    def set(self, **settings):
        self.config = msgspec.structs.replace(self.config, **settings)

    def run(self, hours, once=False):
        """One life of the daemon, with this many hourly samples."""
        with self.sonde:
            Daemon(self.config, self.clock, once).run(self.clock.wall_s() + (hours - 0.5) * 3600)
        self.clock.advance(3600 - self.clock.true_s % 3600)

    def reboot(self, off_hours=0, trusted=True):
        """With no network time, the clock resumes from where it stopped."""
        old = self.clock
        self.clock = FastClock(old.true_s + 3600 * off_hours, boot=old.boot + "+")
        self.clock.has_network_time = trusted
        self.clock.error_s = 0 if trusted else old.error_s - 3600 * off_hours

    def at(self, hours_from_now, action):
        clock = self.clock
        when_s = self.clock.true_s + 3600 * hours_from_now
        advance = self.clock.advance

        def advance_then_act(seconds):
            due = clock.true_s < when_s <= clock.true_s + seconds
            advance(seconds)
            if due:
                action()

        clock.advance = advance_then_act

    def install(self, path):
        return install(self.config.state_folder, path, self.values[:48], self.config.position)

    def readings(self):
        with queries.open_read_only(self.config.state_folder) as database:
            return list(queries.readings(database))


def config_text(config, **instrument):
    sonde = config.instrument[0]
    keys = {
        "driver": "sdi12",
        "port": sonde.port,
        "channels": sonde.columns,
        "fixed_to_bed": True,
        "settle_s": 0,
    } | instrument
    top = {"buoy": config.buoy, "state": config.state, "position": config.position, "rtc": config.rtc}
    top["sample_faster_in_low_oxygen"] = config.sample_faster_in_low_oxygen
    tables = {"": top, "[mqtt]": {"host": config.mqtt.host, "port": config.mqtt.port}, "[[instrument]]": keys}
    return "".join(
        f"{name}\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in table.items()) for name, table in tables.items()
    )


def publish_fleet(heard, count, alarms=True):
    """Retain copies of a real buoy's last messages under `count` names. One in a hundred is in alarm."""
    eventually(lambda: heard.of("forecast") and heard.of("health")[-1]["outlook"])
    last = {kind: heard.of(kind)[-1] for kind in ("observation", "forecast", "alert", "health")}
    heard.client.unsubscribe("#")
    alarm = {
        "name": "hypoxia",
        "basis": "observed",
        "severity": "alarm",
        "message": "Oxygen below 2 mg/L",
        "since": last["alert"]["time"],
    }
    for number in range(count):
        name = f"buoy{number}"
        for kind, message in last.items():
            changes = {"buoy": name}
            if alarms and kind in ("alert", "health") and number % 100 == 99:
                changes["active"] = [alarm]
            heard.client.publish(f"reefcast/{name}/{kind}", json.dumps(message | changes), qos=1, retain=True)
        sent = heard.client.publish(f"reefcast/{name}/status", "online", qos=1, retain=True)
    sent.wait_for_publish(120)


def variant(path, parts=None, **changes):
    """The general bundle as if it were a site's, with valid checksums."""
    with zipfile.ZipFile(GENERAL) as archive:
        own = {name: archive.read(name) for name in archive.namelist() if name != bundle.MANIFEST}
    site = {"name": path.stem, "recipe": {"kind": "blend"}, "fitted_to_site": True}
    bundle.write_bundle(
        path, msgspec.structs.replace(bundle.Bundle(GENERAL).manifest, **site | changes), own | (parts or {})
    )
    return path
