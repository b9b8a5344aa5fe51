import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import fcntl

import msgspec
import numpy as np
import pytest
from farm import Farm
from harbour import Harbour, guarded_broker, write_shore
from hypothesis import settings
from playwright.sync_api import sync_playwright
from released import environment_of_release, unpack_release
from support import START, Mosquitto, Phone, Rig, Subscriber, eventually, kept, reefcast, tool

from reefcast import heap
from reefcast.core.series import HourlySeries
from reefcast.outlets.files import write_hourly
from reefcast.simulator.estuary import estuary
from reefcast_shore.settings import load_watch_config
from reefcast_shore.watch import watching
from reefcast_trainer.synthetic import synthetic_record

heap.keep_freed_memory()  # as the commands do
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


@pytest.fixture
def heard(broker):
    with Subscriber(broker.port) as subscriber:
        yield subscriber


@pytest.fixture
def rig(tmp_path, broker):
    return Rig(tmp_path, broker.mqtt)


@pytest.fixture
def phone():
    with Phone() as phone:
        yield phone


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=quiet)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """A folder that `make` fills for the first worker that asks, and that all then share."""
    base = tmp_path_factory.getbasetemp()

    def made_once(name, make):
        folder = (base if worker_id == "master" else base.parent) / name
        folder.mkdir(exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "done").exists():
                make(folder)
                (folder / "done").touch()
        return folder

    return made_once


@pytest.fixture(scope="session")
def site_bundle(made_once):
    """Trained by the real command, on most of a synthetic year."""

    def train(folder):
        write_hourly(folder / "site.csv", synthetic_record(days=300))
        (folder / "site.txt").write_text(
            reefcast("train", folder / "site.csv", "--position=37.2,-76.4", "--out", folder / "site.reef")
        )

    return made_once("site", train) / "site.reef"


@pytest.fixture(scope="session")
def retrained_bundle(made_once):
    """As docs/retraining.md says: from what `watch` exports of ten days, and the logger's file of the months before."""

    def retrain(folder):
        with Mosquitto(folder, guarded_broker(folder, "demo")) as broker:
            write_shore(folder, broker.port)
            login = {"username": "demo", "password_file": str(folder / "password")}
            rig = Rig(folder, msgspec.structs.replace(broker.mqtt, **login))
            with watching(load_watch_config(folder / "watch.toml"), lambda: rig.clock.true_s) as (address, subscriber):
                eventually(lambda: subscriber.error is None)
                rig.run(240)
                eventually(lambda: len(kept(address, "demo", "ph")) >= 240, step_s=0.2)
        reefcast("watch", "--config", "watch.toml", "--export", "demo", "--out", "demo.csv", cwd=folder)
        earlier = np.arange(START - 24 * 150, START)
        write_hourly(folder / "logger.csv", HourlySeries(earlier, estuary(earlier, seed=2)))
        reefcast("train", "logger.csv", "demo.csv", "--position=37.2,-76.4", "--out", "new.reef", cwd=folder)

    return made_once("retrained", retrain) / "new.reef"


@pytest.fixture
def harbour(tmp_path):
    harbour = Harbour(tmp_path)
    with harbour.stack:
        yield harbour


@pytest.fixture
def farm(tmp_path, broker, phone):
    farm = Farm(tmp_path, broker, phone)
    farm.start_watch()
    yield farm
    farm.stop_watch()


@pytest.fixture(scope="session")
def released(made_once):
    """The environment in which Python imports release 0.1."""
    return environment_of_release(made_once("released", unpack_release))
