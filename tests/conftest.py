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
def site_bundle(tmp_path_factory, worker_id):
    """Trained once for all workers, by the real command, on a synthetic year."""
    base = tmp_path_factory.getbasetemp()
    folder = base if worker_id == "master" else base.parent
    with (folder / "site.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "site.reef").exists():
            write_plain_csv(folder / "site.csv", *synthetic_record(days=330)[:2])
            printed = reefcast("train", folder / "site.csv", "--position=37.2,-76.4", "--out", folder / "site.reef")
            (folder / "site.txt").write_text(printed)
    return folder / "site.reef"
