"""The real daemon through a simulated year of seeded faults: PYTHONPATH=tests python tests/soak.py [DAYS [KILLS]]

The daemon runs in a child process on a fast clock that lives in a shared file, so that it survives kills.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from reefcast.config import load_config
from reefcast.daemon.loop import Daemon
from reefcast.simulator.clock import FastClock

NOW, BOOTED, ERROR, TRUSTED, GATE = range(5)


class SharedClock(FastClock):
    def __init__(self, path):
        self.shared = np.memmap(path, float, "r+")
        self.boot = f"boot-{self.shared[BOOTED]}"
        self.booted_s = float(self.shared[BOOTED])
        self.real_s_per_hour = 0

    true_s = property(lambda self: float(self.shared[NOW]))
    error_s = property(lambda self: float(self.shared[ERROR]))
    has_network_time = property(lambda self: bool(self.shared[TRUSTED]))

    def advance(self, seconds):
        if self.true_s > self.shared[GATE]:  # so that no fault is missed, however slow the parent is
            time.sleep(0.005)
        else:
            self.shared[NOW] += seconds


def soak(folder, days, kills):
    import psutil
    from crashes import LOOKS, SILENCE_LOOK, Crashes
    from support import REEFCAST, START, Mosquitto, Phone, Rig, Subscriber, config_text, eventually, process
    from test_models import variant

    from reefcast_shore.settings import WatchConfig, Webhook
    from reefcast_shore.watch import watching

    rng = random.Random(0)
    hours = 24 * days
    counts = Counter()
    calm = hours * 5 // 6  # from here on, one life of the daemon shows whether it grows
    outage = hours // 3, hours // 3 + min(30, days // 6) * 24
    faults = [(rng.randrange(calm), "kill") for _ in range(kills)] + [
        (outage[0], "broker down"),
        (outage[1], "broker up"),
    ]
    starts = rng.sample(range(0, calm - 30, 30), max(4, days // 9))
    for hour, kind in zip(starts, cycle(["unplug", "offline boot", "wrong clock", "install"])):
        faults += [(hour, kind), (hour + rng.randrange(8, 28), f"mend {kind}")]
    crashes = Crashes(faults, outage, calm - 6)
    looks = [hour + later for hour in crashes.hours for later in LOOKS]
    faults += [(hour, "look") for hour in looks]
    silences = {start + SILENCE_LOOK: (start, end) for start, end in crashes.unplugged}
    faults += [(hour, "look for silence") for hour in silences]
    looks += silences
    faults += [(hour, "measure") for hour in range(calm + 24, hours, 24)]

    broker = Mosquitto(
        folder,
        f"allow_anonymous true\nmax_queued_messages 0\npersistence true\npersistence_location {folder}/",
    )
    rig = Rig(folder, broker.mqtt, hours + 2)
    shared = np.memmap(folder / "clock", float, "w+", shape=5)
    shared[:] = START * 3600, START * 3600, 0, 1, 0
    rig.clock = SharedClock(folder / "clock")
    bundle = variant(folder / "site.reef")
    sizes = []

    rig.set(sample_faster_in_low_oxygen=True)
    rig.config_file.write_text(config_text(rig.config))
    (sensor,) = rig.sonde.instruments
    sensor.read_values = crashes.into(sensor.read_values, lambda: shared[NOW])

    def pause_until(is_told):
        """The clock stands still meanwhile, so that real seconds do not count as simulated days."""
        with suppress(AssertionError):
            eventually(is_told, 5)

    def wait_for_the_alarm(crash):
        if not crashes.unseen(crash) and not crashes.in_outage(crash):
            pause_until(lambda: crashes.late_minutes(crash, phone) is not None)

    def start():
        return subprocess.Popen(
            [sys.executable, __file__, "child", folder, str((START + hours - 0.5) * 3600)], stderr=log
        )

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        stack.enter_context(broker)
        stack.enter_context(rig.sonde)
        ledger = stack.enter_context(Subscriber(broker.port, client_id="ledger"))
        phone = stack.enter_context(Phone())
        phone.now_s = lambda: float(shared[NOW])
        shore = WatchConfig(state=str(folder / "shore"), port=0, mqtt=broker.mqtt, webhook=Webhook(url=phone.url))
        eventually(stack.enter_context(watching(shore, phone.now_s))[1].is_listening)
        daemon = start()
        stack.callback(lambda: daemon.kill())
        for hour, fault in sorted(faults):
            next_look = min((look for look in looks if look >= hour), default=np.inf)
            shared[GATE] = (START + min(hour + 3 * (fault == "kill"), next_look)) * 3600
            while shared[NOW] < (START + hour) * 3600:
                assert daemon.poll() is None, (folder / "log").read_text()[-2000:]
                time.sleep(0.001)
            counts[fault] += 1
            if fault in ("kill", "offline boot"):
                # Mostly in the thick of an hour's work, and sometimes during start-up.
                time.sleep(rng.uniform(0, 0.02 if rng.random() < 0.8 else 0.4))
                daemon.kill()
                daemon.wait()
                if fault == "offline boot":
                    shared[[BOOTED, ERROR, TRUSTED]] = shared[NOW], -rng.uniform(1e4, 3e5), 0
                daemon = start()
            elif fault == "wrong clock":
                shared[ERROR] = rng.choice([-7200, 10800])
            elif fault in ("mend offline boot", "mend wrong clock"):
                shared[[ERROR, TRUSTED]] = 0, 1
            elif fault.endswith("install"):
                with process(
                    [*REEFCAST, "model", "install", bundle, "--config", rig.config_file], stdout=log
                ) as installer:
                    installer.wait() if fault == "mend install" else time.sleep(rng.uniform(0.15, 0.6))
            elif fault == "look":
                wait_for_the_alarm(max(crash for crash in crashes.hours if crash <= hour))
            elif fault == "look for silence":
                pause_until(partial(crashes.is_silence_told, *silences[hour], phone))
            elif fault == "measure":
                me = psutil.Process(daemon.pid)
                sizes.append((me.memory_info().rss / 1e6, me.num_fds()))
            else:
                device = broker if fault.startswith("broker") else rig.sonde
                device.__enter__() if fault in ("broker up", "mend unplug") else device.__exit__()
                if fault == "broker up":
                    eventually(lambda: phone.titled("Missed"), 300)
        shared[GATE] = np.inf
        assert daemon.wait(600) == 0
        committed = {reading.id for reading in rig.readings()}
        eventually(lambda: time.sleep(0.5) or committed <= {o["reading_id"] for o in ledger.of("observation")})

    messages = [
        (topic, payload, json.loads(payload)) for topic, payload in ledger.received if not topic.endswith("status")
    ]
    by_id = {message["id"]: payload for _, payload, message in messages}
    assert all(by_id[message["id"]] == payload for _, payload, message in messages), (
        "two different messages share an id"
    )
    assert {o["reading_id"] for o in ledger.of("observation")} == committed, "a reading was published but not kept"
    assert "Traceback" not in (folder / "log").read_text()
    models = Counter(forecast["model"].split("@")[0] for forecast in ledger.of("forecast"))
    assert "naive" not in models and not any("failed" in "".join(h["model_warnings"]) for h in ledger.of("health"))
    per_hour = sum(
        np.mean([len(t) + len(p) + 8 for t, p, _ in messages if t == topic]) for topic in {t for t, _, _ in messages}
    )
    return {
        "hours": hours,
        "faults": {name: count for name, count in counts.items() if not name.startswith(("mend", "measure", "look"))},
        "outage_days": (outage[1] - outage[0]) // 24,
        "readings_committed_and_delivered": len(committed),
        "oxygen_crashes": crashes.summary(phone),
        "messages": len(messages),
        "duplicates": len(messages) - len(by_id),
        "forecasts": dict(models),
        "memory_mb": [round(size[0], 1) for size in (sizes[0], sizes[-1])],
        "file_handles": [sizes[0][1], sizes[-1][1]],
        "mb_a_month": round(per_hour * 730 / 1e6, 1),
        "database_mb": round((rig.config.state_folder / "reefcast.db").stat().st_size / 1e6, 1),
    }


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        Daemon(load_config(Path(sys.argv[2], "reefcast.toml")), SharedClock(Path(sys.argv[2], "clock"))).run(
            float(sys.argv[3])
        )
    else:
        with tempfile.TemporaryDirectory() as name:
            print(json.dumps(soak(Path(name), *[*map(int, sys.argv[1:]), *[365, 220][len(sys.argv) - 1 :]]), indent=1))
