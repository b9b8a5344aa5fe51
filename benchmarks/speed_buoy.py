"""The daemon and its commands."""

import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from statistics import median

import psutil
from support import REEFCAST, Mosquitto, Rig, Subscriber, config_text, eventually, process
from timing import run, seconds

from reefcast.daemon.loop import Daemon
from reefcast.forecast.installed import GENERAL
from reefcast.simulator.clock import FastClock
from reefcast.store.store import Store
from reefcast.uplink.publisher import MqttPublisher

IMPORTS = "import numpy, onnxruntime, paho.mqtt.client, serial"


def measure(table, work):
    graph = zipfile.ZipFile(GENERAL).extract("network.onnx", work)
    loaded = f"{IMPORTS}; session = onnxruntime.InferenceSession({graph!r}); print(flush=True); input()"
    with process([sys.executable, "-c", loaded], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rival:
        rival.stdout.readline()
        rival_mb = psutil.Process(rival.pid).memory_info().rss / 1e6
    for days in (30, 300):
        (folder := work / f"{days}").mkdir()
        broker = Mosquitto(folder)
        rig = offline_for(table, days, folder, broker, work / "site.reef")
        with broker:
            store = Store(rig.config.state_folder, "demo", 1 << 30)
            publisher = MqttPublisher(broker.mqtt, "demo", store)
            began = time.perf_counter()
            publisher.start()
            eventually(lambda store=store: not store.backlog(), 300)
            table.add(
                "Draining a backlog", f"{days} days", "s", time.perf_counter() - began, most=10 if days == 30 else None
            )
            publisher.stop()
            store.database.close()
            for name in ("status", "export"):
                more = ["--out", folder / "out.csv"] if name == "export" else []
                took = seconds(
                    lambda name=name, more=more, rig=rig: run(*REEFCAST, name, "--config", rig.config_file, *more), 5
                )
                table.add(f"`{name}`", f"{days} days stored", "s", took, most=0.3 if name == "status" else None)
            running(table, f"{days} days stored", rig, broker, rival_mb)
    table.add("`--help`", "", "s", seconds(lambda: run(*REEFCAST, "--help"), 9), most=0.3)


def offline_for(table, days, folder, broker, bundle):
    """A buoy that has measured up to the last hour, with its broker down."""
    rig = Rig(folder, broker.mqtt, 24 * days + 5)
    rig.hours += int(time.time() // 3600) - 24 * days - rig.hours[0]
    rig.clock = FastClock(3600.0 * rig.hours[0])
    rig.set(rtc=True)
    rig.config_file.write_text(config_text(rig.config))
    rig.install(bundle)
    daemon = Daemon(rig.config, rig.clock)
    rig.at(24 * days - 0.6, daemon.stop)
    with rig.sonde:
        daemon.run()
    return rig


def running(table, size, rig, broker, rival_mb):
    shutil.copytree(rig.config.state_folder, saved := rig.config.state_folder.with_name("saved"))
    starts = []
    peak_mb = 0
    resident_mb = 0
    for attempt in range(5):
        shutil.rmtree(rig.config.state_folder)
        shutil.copytree(saved, rig.config.state_folder)
        with rig.sonde, Subscriber(broker.port, "reefcast/demo/forecast") as heard:
            eventually(lambda heard=heard: heard.received)
            began = time.perf_counter()
            with process([*REEFCAST, "run", "--config", rig.config_file], stderr=subprocess.DEVNULL) as child:
                daemon = psutil.Process(child.pid)
                while len(heard.received) < 2:
                    time.sleep(0.002)
                starts.append(time.perf_counter() - began)
                assert heard.of("forecast")[-1]["model"].startswith("site@")
                both = [daemon, *daemon.children()]
                resident_mb = max(resident_mb, sum(each.memory_info().rss for each in both) / 1e6)
                peak_mb = max(peak_mb, together_mb(both))
                if attempt == 4:
                    eventually(lambda daemon=daemon: not daemon.children())
                    before = busy_s(daemon)
                    time.sleep(30)
                    table.add("Idle daemon, processor", size, "% of a core", (busy_s(daemon) - before) / 0.3, most=0.1)
                    table.add(
                        "Daemon memory, idle", size, "MB", daemon.memory_info().rss / 1e6, rival_mb, most_share=0.75
                    )
    table.add("Daemon memory, with the worker", size, "MB", peak_mb, most=110)
    table.add("Daemon memory, with the worker, as the sum of both RSS", size, "MB", resident_mb)
    table.add(
        "Start to first forecast",
        size,
        "s",
        median(starts),
        seconds(lambda: run(sys.executable, "-c", IMPORTS), 9),
        most_share=4,
    )

    shutil.rmtree(rig.config.state_folder)
    shutil.copytree(saved, rig.config.state_folder)
    rig.hours += 200  # the same water, further on
    rig.values[-205:] = rig.values[:205]
    rig.clock.real_s_per_hour = 0.02
    before = psutil.Process().io_counters().write_bytes
    rig.run(24 * 8)
    table.add("Storage writes", size, "MB a day", (psutil.Process().io_counters().write_bytes - before) / 8e6, most=5)


def together_mb(processes):
    """Resident memory, with the pages of a library that both map counted once."""
    maps = [each for process in processes for each in process.memory_maps()]
    libraries = {each.path: max(m.rss - m.anonymous for m in maps if m.path == each.path) for each in maps}
    return (sum(each.anonymous for each in maps) + sum(libraries.values())) / 1e6


def busy_s(daemon):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{daemon.pid}/task").glob("*/schedstat")) / 1e9
