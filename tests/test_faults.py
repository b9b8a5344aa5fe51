"""What goes wrong between the buoy and the phone, and what reaches the phone all the same."""

import resource
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing
from itertools import product
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from farm import START_S, Farm
from support import (
    REEFCAST,
    Mosquitto,
    Subscriber,
    eventually,
    free_port,
    get,
    no_room,
    process,
    publish_fleet,
    reefcast,
)
from test_models import variant

from reefcast.daemon import host
from reefcast.daemon.loop import Daemon
from reefcast.forecast import bundle
from reefcast.forecast.installed import site_bundle
from reefcast.simulator.clock import FastClock
from reefcast.store import queries
from reefcast_shore import desk, heartbeat, web_request
from reefcast_shore.archive.database import Archive
from reefcast_shore.buoy import Arrival
from reefcast_shore.notices.post import Post
from reefcast_shore.settings import WatchConfig, Webhook
from reefcast_trainer.compile.assemble import _npy

HYPOXIA = "Oxygen below 2 mg/L, at 1 mg/L"


def hypoxic_from(start, end=1e9):
    return lambda minute: {"do_mgl": 1.0} if start <= minute < end else {}


@pytest.mark.parametrize("down", ["uplink", "watch", "watch, and its queue is lost"])
def test_what_ended_during_a_gap_comes_as_one_catch_up_notice(farm, down):
    farm.water = lambda minute: {"do_mgl": 0.7} if minute == 90 else hypoxic_from(60, 180)(minute)
    farm.run(1)
    if down == "uplink":
        farm.configure(port=free_port())
    else:
        farm.stop_watch()
    farm.run(5)
    if down == "uplink":
        farm.configure()
    else:
        if "lost" in down:
            shutil.rmtree(farm.folder / "shore")
        farm.start_watch()
    farm.run(1)
    (notice,) = eventually(lambda: farm.phone.titled("Missed"))
    assert [title for _, title in farm.told("Oxygen")] == ["Missed, and now ended: Oxygen below 2 mg/L"]
    start, worst = (time.strftime("%H:%M", time.localtime(START_S + 60 * minute)) for minute in (60, 90))
    assert all(words in notice.text for words in (start, "over by", "Worst 0.7 mg/L", worst))


@pytest.mark.parametrize("buoys", [["north"], ["north", "south"]])
def test_a_shore_on_a_slow_card_raises_no_alarm_from_the_middle_of_a_backlog(farm, monkeypatch, buoys):
    farm.water = hypoxic_from(60, 180)
    farm.run(1)
    farm.stop_watch()
    with Subscriber(farm.broker.port) as backlog:
        for action, hours in (("start", 1), ("end", 0.5)):
            farm.run(hours)
            reefcast("service", action, "--config", farm.config_file)
        farm.run(4)
        backlog.client.publish("end", qos=1)
        eventually(lambda: ("end", b"") in backlog.received)
    farm.pass_minutes(20)
    machine = SimpleNamespace(now_s=1000.0, monotonic=lambda: machine.now_s)
    monkeypatch.setattr(desk, "time", machine)
    config = WatchConfig(webhook=Webhook(url=farm.phone.url))
    post = Post(config, lambda: farm.clock.true_s, threading.Event())
    with closing(Archive(farm.folder / "shore")) as archive:
        restarted = desk.Desk(config, archive, post, lambda: farm.clock.true_s)
        for (topic, payload), buoy in product(backlog.received[:-1], buoys):
            restarted.receive(topic.replace("north", buoy), payload.replace(b"north", buoy.encode()), Arrival.QUEUED)
            machine.now_s += 0.6
            restarted.tick(None, caught_up=False)
        for _ in ("the news", "the catch-up"):
            machine.now_s += 3
            restarted.tick(None, caught_up=True)
    (waiting,) = post.waiting().values()
    expected = "service visit started", "service visit ended", "Missed, and now ended: Oxygen below 2 mg/L"
    assert sorted(notice.title for notice in waiting.values()) == sorted(map(": ".join, product(buoys, expected)))


def test_a_catch_up_does_not_pass_for_the_end_of_an_alarm_that_stands_again(farm):
    farm.water = lambda minute: {"do_mgl": 1.0} if minute == 60 or minute >= 300 else {}
    farm.stop_watch()
    farm.run(6)
    farm.start_watch()
    (notice,) = eventually(lambda: farm.phone.titled("Missed"))
    assert "ended" not in notice.title and notice.text.startswith("Still raised now: Oxygen below 2")


def test_times_from_an_unset_clock_are_corrected_before_they_are_told(farm):
    farm.configure(port=free_port())
    farm.reboot(clock_error_s=-3 * 86400)
    farm.water = hypoxic_from(60, 180)
    farm.at(130, lambda: vars(farm.clock).update(has_network_time=True, error_s=0))
    farm.run(2.5)
    farm.configure()
    farm.run(3)
    eventually(lambda: farm.told("Ended"))
    assert len(farm.alarms()) == 1 and not any(" 07 Jul" in notice.text for notice in farm.phone.notices)


def test_a_replaced_card_that_raises_the_same_alarm_does_not_end_it(farm):
    farm.water = hypoxic_from(0)
    farm.run(1)
    farm.configure(state="new card")
    farm.run(4)
    assert [title for _, title in farm.told()] == [HYPOXIA] * 2 and len(farm.card()["alerts"]) == 1


def test_after_a_power_cut_ashore_buoys_have_time_to_return(farm, monkeypatch):
    farm.run(1)
    farm.stop_watch()
    farm.pass_minutes(180)
    monkeypatch.setattr(desk, "Clock", lambda: FastClock(0, "rebooted"))
    farm.start_watch()
    time.sleep(3.5)  # by when it has caught up, and looked for silence
    assert farm.told() == [] and get(farm.address, "/api/buoy/north/charts")["charts"][0]["lines"]
    farm.pass_minutes(80)
    eventually(lambda: farm.told("buoy silent"))


def test_an_alarm_from_a_buoy_that_has_since_died_is_told_and_not_repeated_after_a_restart(farm):
    farm.water = hypoxic_from(60)
    farm.stop_watch()
    farm.run(2)
    farm.pass_minutes(300)
    farm.start_watch()
    eventually(lambda: farm.told("silent"))
    farm.stop_watch()
    farm.start_watch()
    farm.run(1)
    eventually(lambda: farm.told("silent ended"))
    assert [title for _, title in farm.told()] == [HYPOXIA, "buoy silent", "buoy silent ended"]
    assert "6 h old" in farm.alarms()[0].text


@pytest.mark.parametrize("restart", [False, True])
def test_a_full_disk_ashore_stops_no_alarm_and_loses_no_reading(farm, monkeypatch, restart):
    monkeypatch.setattr(desk, "DISK_RETRY_S", 0.3)
    farm.water = hypoxic_from(120)
    farm.run(1)
    if restart:
        farm.stop_watch()
    with no_room():  # the buoy's disk is full too, since it is in this process
        if restart:
            farm.start_watch()
        farm.run(1)
        farm.run(6)  # so that the broker's queue holds the health of two starts
        assert (120, HYPOXIA) in farm.told() and len(farm.told("disk is full")) == 1
        assert farm.figure() == "1.0 mg/L"
    eventually(lambda: farm.told("disk works again"))
    eventually(lambda: len(farm.kept()) == 2 + 1 + 6 * 4)
    assert len(farm.alarms()) == 1


@pytest.mark.parametrize("answer", [400, 500, None])
def test_a_notice_that_the_webhook_will_not_take_holds_up_no_other(farm, monkeypatch, answer):
    monkeypatch.setattr(web_request, "TIMEOUT_S", 1)
    farm.webhook_works = False
    farm.phone.answer = lambda notice: answer if "below 4" in notice.title else 200
    farm.water = lambda minute: {"do_mgl": 3 if minute < 60 else 1.0}
    farm.run(2)
    assert [notice.title for notice in eventually(farm.alarms)] == [f"north: {HYPOXIA}"]
    farm.phone.answer = lambda notice: 200
    eventually(lambda: farm.told("below 4"))


def test_after_a_429_the_urgent_go_first_and_an_old_ending_does_not_follow_a_relapse(farm):
    farm.webhook_works = False
    farm.phone.answer = lambda notice: 429
    farm.water = lambda minute: {"do_mgl": 1.0 if minute in (60, 240) else 3}
    farm.run(4.2)
    farm.stop_watch()  # the waiting notices outlast it
    farm.phone.answer = lambda notice: 200
    farm.start_watch()
    eventually(lambda: farm.told("below 4"))
    farm.webhook_works = True
    farm.settle()
    assert [notice.priority for notice in farm.phone.notices] == ["urgent", "urgent", "high"]


def test_a_thousand_idle_page_clients_block_neither_the_alarm_nor_the_page(farm):
    farm.stop_watch()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    settings = f'port = 0\n[mqtt]\nport = {farm.broker.port}\n[webhook]\nurl = "{farm.phone.url}"'
    (farm.folder / "watch.toml").write_text(settings)
    command = ["prlimit", "--nofile=512", *REEFCAST, "watch", "--config", farm.folder / "watch.toml"]
    with process(command, stdout=subprocess.PIPE, text=True) as watch:
        address = watch.stdout.readline().split()[-1]
        farm.run(1)  # before this process has more handles than `select` can take
        farm.water = hypoxic_from(120)
        idle = []
        farm.at(
            100,
            lambda: idle.extend(socket.create_connection(("127.0.0.1", urlsplit(address).port)) for _ in range(1000)),
        )
        try:
            farm.run(2)
            eventually(lambda: farm.told(HYPOXIA), 15)
            assert get(address, "/api/fleet")["buoys"][0]["states"][0] == "alarm"
        finally:
            for client in idle:
                client.close()


def test_the_alarm_comes_through_health_when_the_broker_refuses_the_alert_topic(tmp_path, phone):
    (tmp_path / "acl").write_text("topic readwrite #\ntopic deny reefcast/north/alert\n")
    with Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl") as broker:
        farm = Farm(tmp_path, broker, phone)
        farm.refused_topics = ["reefcast/north/alert"]
        farm.water = hypoxic_from(60)
        farm.start_watch()
        farm.run(2)
        assert farm.told() == [(60, HYPOXIA)] and farm.card()["states"][0] == "alarm"
        assert not get(farm.address, "/api/buoy/north/charts")["charts"][0]["lines"]  # which only `alert` brings
        farm.stop_watch()


def test_a_bundle_with_no_paths_is_refused_and_stops_nothing_if_copied_in(farm):
    empty = variant(farm.folder / "empty.reef", {bundle.SCENARIOS: _npy(np.zeros((0, 24, 7), np.float32))})
    assert "no usable paths.npy" in reefcast("model", "install", empty, "--config", farm.config_file, ok=False)
    shutil.copy(empty, site_bundle(farm.config.state_folder))
    farm.water = hypoxic_from(13 * 60)
    farm.run(14)
    assert farm.told() == [(13 * 60, HYPOXIA)] and farm.forecast_models() == {"general"}


def test_no_error_in_the_forecast_stops_an_alarm(farm, monkeypatch):
    monkeypatch.setattr("reefcast.daemon.reporter._variables", lambda prediction: 1 / 0)
    farm.water = hypoxic_from(16 * 60)
    farm.run(17)
    assert farm.told() == [(16 * 60, HYPOXIA)] and farm.forecast_models() == set()


def test_a_clock_that_steps_back_rewrites_no_history_and_hides_no_alarm(farm):
    farm.configure(top="rtc = true")
    farm.clock.has_network_time = False
    farm.water = hypoxic_from(50 * 60)
    farm.at(48.2 * 60, lambda: setattr(farm.clock, "error_s", -3 * 3600))
    farm.run(51)
    eventually(farm.alarms)
    assert [title for _, title in farm.told()] == [HYPOXIA]
    with queries.open_read_only(farm.config.state_folder) as database:
        first = list(queries.readings(database, order="sequence"))[:49]
    assert [(round(each.stamp.utc_s - START_S), each.revision) for each in first] == [(3600 * h, 0) for h in range(49)]
    assert farm.figure() == "1.0 mg/L"


def test_a_count_that_a_restored_backup_and_a_stale_clock_set_back_hides_no_alarm(farm):
    farm.run(1)
    shutil.copytree(farm.config.state_folder, farm.folder / "backup")
    farm.run(5)
    farm.configure(state="backup")
    farm.reboot(clock_error_s=-3 * 86400)
    farm.water = hypoxic_from(0)
    farm.run(1)
    (alarm,) = eventually(farm.alarms)
    assert HYPOXIA in alarm.title and "clock is not set" in alarm.text and farm.figure() == "1.0 mg/L"


def test_the_card_shows_the_newest_reading_and_its_age(farm):
    farm.configure(top="sample_minutes = 5")
    farm.water = lambda minute: {"do_mgl": 7.9 if minute < 70 else 4.9}
    farm.run(1.25)
    card = farm.card()
    assert card["figures"]["do_mgl"] == {"label": "Oxygen", "text": "4.9 mg/L", "age_s": 300} and not card["is_stale"]


def test_status_shows_the_state_now(farm):
    def status():
        return reefcast("status", "--config", farm.config_file)

    with process([*REEFCAST, "run", "--config", farm.config_file], stderr=subprocess.DEVNULL):
        with farm.sonde():
            eventually(lambda: farm.kept())
            assert "connected" in status() and "last good: 0 min ago" in status()
        farm.broker.__exit__()
        eventually(lambda: "cannot reach 127.0.0.1" in status())
        assert "unplugged" in status()
    assert "not connected" in status()


def test_standing_alarms_outlast_a_restart_of_watch_with_the_broker_down(farm):
    farm.water = hypoxic_from(0)
    farm.run(1)
    assert not farm.card()["is_stale"]
    farm.stop_watch()
    farm.broker.__exit__()
    farm.start_watch()
    card = farm.card()
    assert (card["states"], card["alerts"][0]["text"], card["is_stale"]) == (["alarm"], "Oxygen below 2 mg/L", True)
    assert card["alerts"][0]["reading"]["text"] == "1.0 mg/L"


@pytest.mark.slow
def test_a_dead_broker_is_one_notice_and_so_is_a_whole_fleet_falling_silent(farm):
    with Subscriber(farm.broker.port) as heard:
        farm.run(12)
        publish_fleet(heard, 2000, alarms=False)
    eventually(lambda: len(get(farm.address, "/api/fleet")["buoys"]) == 2001, 120, step_s=0.5)
    farm.broker.__exit__()
    eventually(lambda: get(farm.address, "/api/fleet")["problems"])
    farm.pass_minutes(300)
    eventually(farm.alarms)
    farm.broker.__enter__()
    eventually(lambda: farm.told("broker is back"))
    farm.clock.true_s += 2 * 3600
    eventually(lambda: farm.told("silent"))
    titles = ["reefcast: the broker cannot be reached", "reefcast: the broker is back", "2001 buoys silent"]
    assert [title for _, title in farm.told()] == titles


@pytest.mark.parametrize("cloned", [False, True])
def test_two_buoys_with_one_name_are_one_notice_and_hide_no_alarm(farm, monkeypatch, cloned):
    monkeypatch.setattr(host, "board_serial", lambda: "one")
    farm.run(0.5)
    if cloned:
        shutil.copytree(farm.config.state_folder, farm.folder / "twin")
    for _ in range(8):
        for state, oxygen in (("twin", 1.0), ("state", None)):
            monkeypatch.setattr(host, "board_serial", {"twin": "two", "state": "one"}[state].__str__)
            farm.configure(state=state)
            farm.water = lambda minute, oxygen=oxygen: {"do_mgl": oxygen} if oxygen else {}
            farm.run(0.5)
            assert farm.card()["states"][0] == "alarm"
    assert [title for _, title in farm.told()] == [HYPOXIA, "two buoys have this name"]
    assert "Two buoys have this name" in farm.card()["remarks"][0]


@pytest.mark.slow
def test_two_buoys_that_cut_each_other_off_back_off(farm):
    first = Daemon(farm.config, farm.clock)
    farm.configure(state="twin")
    daemons = [first, Daemon(farm.config, farm.clock)]
    farm.clock.advance = lambda seconds: time.sleep(0.05)
    threads = [threading.Thread(target=daemon.run) for daemon in daemons]
    with Subscriber(farm.broker.port, "reefcast/north/status") as heard:
        for thread in threads:
            thread.start()
        time.sleep(10)
        for daemon, thread in zip(daemons, threads):
            daemon.stop()
            thread.join()
    assert 2 < [payload for _, payload in heard.received].count(b"online") <= 12  # 20 with no back-off


def test_the_heartbeat_is_called_only_while_someone_could_be_woken(farm, monkeypatch):
    monkeypatch.setattr(heartbeat, "INTERVAL_S", 0.05)
    farm.stop_watch()
    farm.start_watch(heartbeat_url=farm.phone.url)
    eventually(lambda: farm.phone.heartbeats > 2)
    farm.broker.__exit__()
    eventually(lambda: get(farm.address, "/api/fleet")["problems"])
    time.sleep(0.3)
    count = farm.phone.heartbeats
    time.sleep(0.5)
    assert farm.phone.heartbeats == count
