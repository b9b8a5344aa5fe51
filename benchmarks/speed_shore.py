"""`watch` and its page, in Chromium at a phone's width."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil
from old_archive import write_archive
from playwright.sync_api import sync_playwright
from support import REEFCAST, Mosquitto, Phone, Rig, Subscriber, eventually, get, process, publish_fleet, tool
from timing import run, seconds

from reefcast.core.variables import DO_MGL
from reefcast.simulator.clock import FastClock

PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
RECEIVED = "() => performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"


def measure(table, work):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=["--disable-background-networking"])
        for years in (0.5, 5):
            (folder := work / f"history{years}").mkdir()
            history(table, years, folder, browser)
        for count in (200, 2000):
            (folder := work / f"fleet{count}").mkdir()
            fleet(table, count, folder, browser)


@contextmanager
def watch(folder, broker, more=""):
    """With a recipient, so that Apprise is loaded. It takes no notices."""
    recipient = '[[recipient]]\nname = "a"\nurls = ["ntfy://127.0.0.1:9/a"]\nseverities = []'
    (folder / "watch.toml").write_text(f"port = 0\n[mqtt]\nport = {broker.port}\n{recipient}\n{more}")
    with process([*REEFCAST, "watch", "--config", folder / "watch.toml"], stdout=subprocess.PIPE, text=True) as child:
        yield child.stdout.readline().split()[-1], psutil.Process(child.pid)


def drawing(browser, address, selector, count):
    """Seconds and kB, from an empty tab with nothing cached until it is painted."""
    took_s = []
    for _ in range(5):
        page = browser.new_page(viewport={"width": 390, "height": 800}, timezone_id="America/New_York")
        began = time.perf_counter()
        page.goto(address, wait_until="commit")
        page.wait_for_function(f"() => document.querySelectorAll('{selector}').length == {count}")
        page.evaluate(PAINTED)
        took_s.append(time.perf_counter() - began)
        received_kb = page.evaluate(RECEIVED) / 1000
        page.close()
    return median(took_s), received_kb


def history(table, years, folder, browser):
    end_hour = int(time.time() // 86400) * 24
    days = round(365.25 * years)
    write_archive(folder / "watch-state", "north", end_hour, days)
    size = f"{years:g} years"
    with Mosquitto(folder) as broker, watch(folder, broker) as (address, watcher):
        time.sleep(3)
        eventually(lambda: watcher.cpu_percent(1) < 10)  # it has summed up the days
        periods = [(end_hour - 24 * each) * 3600 for each in (1, 3, 8, 32, 180, 365, 1095, 1826) if each <= days]
        drawn = [drawing(browser, f"{address}#north/{each}/{end_hour * 3600}", ".plot canvas", 8) for each in periods]
        table.add("History, the slowest period", size, "s", max(each[0] for each in drawn), most=0.5)
        table.add("History, the largest period", size, "kB", max(each[1] for each in drawn), most=300)
    export = *REEFCAST, "watch", "--config", folder / "watch.toml", "--export", "north", "--out"
    for name, file in (("CSV", "out.csv"), ("NetCDF", "out.nc")):
        table.add(f"`watch --export`, as {name}", size, "s", seconds(lambda file=file: run(*export, folder / file)))


def fleet(table, count, folder, browser):
    with Mosquitto(folder) as broker, Phone() as phone:
        rig = Rig(folder, broker.mqtt)
        rig.hours += int(time.time() // 3600) - 49 - rig.hours[0]
        rig.clock = FastClock(3600.0 * rig.hours[0])
        with Subscriber(broker.port) as heard:
            rig.run(50)
            publish_fleet(heard, count - 1)
        with watch(folder, broker, f'[webhook]\nurl = "{phone.url}"') as (address, watcher):
            eventually(lambda: sum(bool(b["headline"]) for b in get(address, "/api/fleet")["buoys"]) == count, 300, 1)
            eventually(lambda: watcher.cpu_percent(1) < 20)
            size = f"{count:,} buoys"
            table.add("Fleet page", size, "s", drawing(browser, address, "a.card", count)[0], most=1)
            peak_kb = int(Path(f"/proc/{watcher.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            table.add("`watch`, peak memory", size, "MB", peak_kb * 1024 / 1e6, most=150)
            table.add("From a sonde's answer to the alarm", size, "s", reading_to_notice(rig, phone))


def reading_to_notice(rig, phone):
    """A sudden fall, so the time includes the second sample that confirms it."""
    rig.values[49:, DO_MGL] = 1
    rig.clock = FastClock(time.time(), "later")
    answered_s = []
    transmit = rig.sonde.transmit
    rig.sonde.transmit = lambda *exchange: (answered_s.append(time.time()), transmit(*exchange))
    rig.run(1)
    (alarm,) = eventually(lambda: phone.titled("demo: Oxygen below 2"))
    return alarm.at_s - answered_s[0]
