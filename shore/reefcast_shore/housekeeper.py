"""The thread that does what can wait: summing up past days, keeping to the size cap, and looking for chores."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from sqlite3 import Connection

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.times import DAY_S, HOUR_S
from reefcast_shore.archive import cap, days
from reefcast_shore.archive.database import Archive, ArchiveError
from reefcast_shore.desk import Desk
from reefcast_shore.notices import fleet_words
from reefcast_shore.notices.chores import BATTERY_DAYS
from reefcast_shore.notices.notice import News

log = logging.getLogger(__name__)
_INTERVAL_S = 2.0
_TURN_S = 0.05  # for which the archive is kept from the subscriber
_PAUSE_S = 0.01
_FAULT_PAUSE_S = 600
_CHORES_INTERVAL_S = 15 * 60


class Housekeeper(threading.Thread):
    def __init__(self, desk: Desk, archive: Archive, cap_mb: int, stopping: threading.Event) -> None:
        super().__init__(daemon=True)
        self._desk = desk
        self._archive = archive
        self._cap_mb = cap_mb
        self._stopping = stopping
        self._chores_checked: tuple[float, int] | None = None
        self.thinning: dict[cap.Stage, str] = {}

    def run(self) -> None:
        while not self._stopping.wait(_INTERVAL_S):
            try:
                if not self._desk.disk_error:
                    self._look_for_chores()
                    self._in_turns(partial(days.summarise_next, today=int(self._desk.now_s() // DAY_S)))
                    self._keep_to_cap()  # last, since the summaries take room too
            except ArchiveError:
                pass  # the desk finds that out, and tells it
            except Exception:  # the reminders and the cap must outlive it
                log.exception("housekeeping failed")
                self._stopping.wait(_FAULT_PAUSE_S)

    def _in_turns(self, step: Callable[[Connection], bool]) -> None:
        """Until `step` finds no more to do."""
        more = True
        while more and not self._stopping.wait(_PAUSE_S):
            with self._archive.writing() as database:
                deadline_s = time.monotonic() + _TURN_S
                while more and time.monotonic() < deadline_s:
                    more = step(database)

    def _keep_to_cap(self) -> None:
        with self._archive.writing() as database:
            before = cap.consequences(database, self._cap_mb)
        self._in_turns(partial(self._thin, now_hour=int(self._desk.now_s() // HOUR_S)))
        with self._archive.writing() as database:
            self.thinning = cap.consequences(database, self._cap_mb)
        if news := [text for stage, text in self.thinning.items() if stage not in before]:
            log.warning("%s", " ".join(news))
            self._desk.post.tell(News(["upkeep"], partial(fleet_words.archive_full, " ".join(news))))

    def _thin(self, database: Connection, now_hour: int) -> bool:
        if thinned := cap.thin_next(database, self._cap_mb, now_hour):
            cap.give_back_room(database)
        return thinned

    def _look_for_chores(self) -> None:
        """Each quarter of an hour, and when a buoy is first heard."""
        now_s = self._desk.now_s()
        live = [buoy for buoy in list(self._desk.fleet.buoys.values()) if buoy.health and not buoy.silent(now_s)]
        occasion = now_s // _CHORES_INTERVAL_S, len(live)
        if occasion != self._chores_checked:
            with self._archive.reading() as database:
                lows_v = {buoy.name: _battery_lows(database, buoy.name, int(now_s // DAY_S)) for buoy in live}
            self._desk.check_chores(lows_v)
            self._chores_checked = occasion


def _battery_lows(database: Connection, buoy: str, today: int) -> Array:
    """(day,), for the last whole days."""
    summary = days.hourly(database, buoy, 24 * (today - BATTERY_DAYS), 24 * today)
    cells = summary.get(("battery", "V"), days.empty_cells(24 * BATTERY_DAYS))
    return np.asarray(np.fmin.reduce(cells[days.LOWEST].reshape(-1, 24), axis=1))
