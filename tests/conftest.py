import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import fcntl

import pytest
from hypothesis import settings
from support import Mosquitto, Rig, Subscriber, reefcast

from reefcast.plain_csv import write_plain_csv
from reefcast_trainer.synthetic import synthetic_record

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
        write_plain_csv(folder / "site.csv", *synthetic_record(days=300)[:2])
        (folder / "site.txt").write_text(
            reefcast("train", folder / "site.csv", "--position=37.2,-76.4", "--out", folder / "site.reef")
        )

    return made_once("site", train) / "site.reef"
