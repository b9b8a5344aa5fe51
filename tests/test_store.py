import random
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Subscriber, eventually, free_port, no_room

from reefcast.core.reading import Reading, Stamp, Value, new_id
from reefcast.daemon.loop import Daemon
from reefcast.errors import UserError
from reefcast.messages import Observation
from reefcast.mqtt_settings import Mqtt
from reefcast.store import queries, rescue, schema
from reefcast.store.store import Outgoing, Store


def reading(number):
    return Reading(f"r{number}", Stamp("boot", number, 1.8e9 + number, True), "sonde", {"ph": Value(8.0, "pH", 1)})


def keep(store, number, *messages):
    store.commit(reading(number), [Outgoing.of(Observation.of(reading(number), "b", number)), *messages])


def filled(folder, count):
    store = Store(folder, "b", 1 << 30)
    for number in range(count):
        keep(store, number)
    store.database.close()
    return folder / "reefcast.db"


def stored(folder):
    with queries.open_read_only(folder) as database:
        return [each.id for each in queries.readings(database)]


def test_a_reading_and_its_message_commit_together_and_fully_synchronously(tmp_path):
    store = Store(tmp_path, "b", 1 << 30)
    assert store.database.read(lambda database: database.execute("PRAGMA synchronous").fetchone()) == (2,)
    with pytest.raises(OverflowError):
        keep(store, 0, Outgoing(new_id(), "t", 1 << 99))
    assert stored(tmp_path) == [] and store.backlog() == 0
    keep(store, 1)
    assert stored(tmp_path) == ["r1"] and store.backlog() == 1


def test_superseded_forecasts_go_first_and_every_drop_is_counted(tmp_path):
    store = Store(tmp_path, "b", 400_000)
    for number in range(150):
        keep(store, number, Outgoing(new_id(), "reefcast/b/forecast", b"%9000d" % number))
    store.database.close()
    store = Store(tmp_path, "b", 400_000)
    waiting = store.waiting(1000, [])
    kept = [int(message.payload) for message in waiting if message.topic.endswith("forecast")]
    assert sum(message.topic.endswith("observation") for message in waiting) == len(stored(tmp_path)) == 150
    assert kept[0] == 149 and store.drops == {"superseded_forecasts": 150 - len(kept)}
    for number in range(150, 2000):
        keep(store, number)
    assert store.drops["oldest_readings"] == 2000 - len(stored(tmp_path)) and stored(tmp_path)[-1] == "r1999"
    assert store.drops["undelivered_messages"] == 2001 - store.backlog()
    assert (tmp_path / "reefcast.db").stat().st_size < 450_000


DAMAGE = {
    "empty": (lambda data: b"", 0),
    "zeros": (lambda data: bytes(len(data)), 0),
    "header zeroed": (lambda data: bytes(100) + data[100:], 400),
    "first block zeroed": (lambda data: bytes(4096) + data[4096:], 400),
    "format number zeroed": (lambda data: data[:60] + bytes(4) + data[64:], 400),
    "a table's name garbled": (lambda data: data.replace(b"outbox", b"outbix"), 400),
    "truncated": (lambda data: data[: len(data) // 2], 100),
    "last pages overwritten": (lambda data: data[:-20480] + b"\xff" * 20480, 300),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file_is_set_aside_and_measuring_goes_on(tmp_path, kind):
    spoil, least_saved = DAMAGE[kind]
    path = filled(tmp_path, 400)
    path.write_bytes(damaged := spoil(path.read_bytes()))
    store = Store(tmp_path, "b", 1 << 30)
    store.commit(reading(400))
    assert stored(tmp_path)[-1] == "r400" and len(stored(tmp_path)) > least_saved
    assert store.drops["damaged_databases"] == 1 and store.drops["lost_readings"] == 401 - len(stored(tmp_path))
    assert store.backlog() >= least_saved and store.drops["lost_messages"] == 400 - store.backlog()
    assert [aside.read_bytes() for aside in tmp_path.glob("damaged-*.db")] == [damaged]


@given(st.integers(0, 10**6))
@settings(max_examples=8)
def test_the_rescue_reads_the_rows_that_sqlite_does(tmp_path_factory, seed):
    folder = tmp_path_factory.mktemp("store")
    rng = random.Random(seed)
    store = Store(folder, "b", 1 << 30)
    for number in range(rng.randrange(1, 200)):
        keep(store, number, Outgoing(new_id(), "t", b'"%b"' % (b"x" * rng.randrange(9000))))
        store.delivered([message.id for message in store.waiting(3, []) if rng.random() < 0.3])
    with closing(schema.open_in_memory()) as rescued:  # part of it is still in the write-ahead log
        rescue.salvage(folder / "reefcast.db", rescued)
        for query in ("SELECT * FROM readings", "SELECT id, topic, newest, payload FROM outbox", "SELECT * FROM state"):
            assert rescued.execute(query).fetchall() == store.database.read(lambda disk: disk.execute(query).fetchall())  # noqa: B023


def test_a_rescue_that_has_no_room_is_made_once_there_is(tmp_path, monkeypatch):
    path = filled(tmp_path, 50)
    path.write_bytes(bytes(100) + path.read_bytes()[100:])
    with monkeypatch.context() as nearly_full:
        nearly_full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=path.stat().st_size))
        store = Store(tmp_path, "b", 1 << 30)
        keep(store, 50)
        assert stored(tmp_path) == ["r50"] and store.drops["lost_readings"] == store.drops["lost_messages"] == 50
        store.database.close()
    store = Store(tmp_path, "b", 1 << 30)
    newest = store.database.read(lambda disk: next(queries.readings(disk, order="sequence DESC")))
    assert len(stored(tmp_path)) == store.backlog() == 51 and newest.id == "r50"
    assert [b"r50" in message.payload for message in store.waiting(0, [])] == [True]  # the one to retain
    assert store.drops == {"damaged_databases": 1}


def test_a_late_rescue_brings_back_no_old_health_and_retains_no_old_alert(tmp_path, monkeypatch):
    def start(label):
        store = Store(tmp_path, "b", 1 << 30)
        store.commit(None, [Outgoing(f"{label} {kind}", f"b/{kind}", b"{}") for kind in ("alert", "health")])
        store.database.close()

    start("old")
    path = tmp_path / "reefcast.db"
    path.write_bytes(bytes(100) + path.read_bytes()[100:])
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        start("new")
        start("newer")
    store = Store(tmp_path, "b", 1 << 30)
    waiting = {message.id: message.newest for message in store.waiting(9, [])}
    assert waiting == {"newer alert": 1, "newer health": 1, "new alert": 0, "old alert": 0}
    assert store.drops["lost_messages"] == 1  # the old health


def test_readings_lost_with_a_damaged_log_are_counted_once(tmp_path):
    filled(tmp_path, 10)
    store = Store(tmp_path, "b", 1 << 30)
    for number in range(10, 30):
        keep(store, number)
    after_power_cut = shutil.copytree(tmp_path, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    with (after_power_cut / "reefcast.db-wal").open("r+b") as log:
        log.seek(50_000)
        log.write(b"\xff" * 4096)
    for _ in range(2):
        store = Store(after_power_cut, "b", 1 << 30)
        store.commit()
        assert store.drops["lost_readings"] == 30 - len(stored(after_power_cut)) > 0
        store.database.close()


def test_a_mistake_in_our_own_sql_is_not_taken_for_damage(tmp_path):
    filled(tmp_path, 3)
    store = Store(tmp_path, "b", 1 << 30)
    for mistake in ("DELETE FROM nowhere", "INSERT INTO state VALUES ('key', NULL)"):
        with pytest.raises(sqlite3.Error):
            store.database.write(lambda database, sql=mistake: database.execute(sql))
    keep(store, 3)
    assert len(stored(tmp_path)) == 4 and not store.drops and not list(tmp_path.glob("damaged*"))


def test_a_backlog_that_was_on_disk_is_delivered_while_the_disk_is_full(rig, heard):
    working = rig.config.mqtt
    rig.set(mqtt=Mqtt(host="127.0.0.1", port=free_port()))
    daemon = Daemon(rig.config, rig.clock)
    rig.at(24.2, daemon.stop)
    with rig.sonde:
        daemon.run()
    rig.set(mqtt=working)
    with no_room():
        rig.run(3)
    eventually(lambda: {each.id for each in rig.readings()} <= {each["reading_id"] for each in heard.of("observation")})
    assert len(rig.readings()) == 25
    with no_room():
        assert Store(rig.config.state_folder, "demo", 1 << 30).backlog() >= 25  # by the disk's own account
    with Subscriber(working.port) as newcomer:  # the backlog did not replace the newest as the retained one
        assert eventually(lambda: newcomer.of("observation"))[0]["time"] == "2026-07-11T03:00:00Z"


@pytest.mark.parametrize("hours_before", [0, 3])
def test_on_a_full_disk_readings_are_delivered_and_saved_later(rig, heard, hours_before):
    def delivered():
        return {observation["reading_id"] for observation in heard.of("observation")}

    if hours_before:
        rig.run(hours_before)
    with no_room() as make_room:
        rig.at(4.2, lambda: (eventually(lambda: len(delivered()) == hours_before + 5), make_room()))
        rig.run(8)
    assert len(rig.readings()) == hours_before + 8
    assert any("held in memory" in (health["store_error"] or "") for health in heard.of("health"))
    assert eventually(lambda: len(delivered()) == hours_before + 8)


def test_a_newer_database_is_refused_untouched(tmp_path):
    path = filled(tmp_path, 3)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(UserError, match="newer reefcast"):
        Store(tmp_path, "b", 1 << 30)
    assert path.read_bytes() == before
