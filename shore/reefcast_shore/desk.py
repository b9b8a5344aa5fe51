"""Where messages become the fleet's state and notices, and both are saved. One thread calls it."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from reefcast.daemon.clock import Clock
from reefcast.messages import Health, Observation, Weather, decode_weather
from reefcast_shore import announcer, notices
from reefcast_shore.announcer import Told
from reefcast_shore.archive import Archive, ArchiveError
from reefcast_shore.archive_format import StoredBuoy
from reefcast_shore.buoy import Arrival, clock_s_of
from reefcast_shore.fleet import MAX_BUOYS, Fleet
from reefcast_shore.outbox import Outbox
from reefcast_shore.silence import SilenceWatch

log = logging.getLogger(__name__)
_FRESH_S = 15 * 60
_SAVE_INTERVAL_S = 1
DISK_RETRY_S = 10.0


@dataclass
class _Lull:
    """Waits for a pause in one buoy's messages, but not for ever."""

    quiet_s: float
    deadline_s: float

    def has_come(self, last_message_s: float) -> bool:
        return time.monotonic() > min(last_message_s + self.quiet_s, self.deadline_s)


class Desk:
    def __init__(self, archive: Archive, now_s: Callable[[], float], retired: Collection[str]) -> None:
        self.now_s = now_s
        self.fleet = Fleet(retired)
        self.weather: dict[str, Weather] = {}  # the newest, by buoy
        self.outbox = Outbox({})
        self.disk_error: str | None = None
        self.client_id: str | None = None  # None while nothing can be saved
        self._archive = archive
        self._told: defaultdict[str, Told] = defaultdict(Told)
        self._silence = SilenceWatch(now_s())
        self._last_message_s: defaultdict[str, float] = defaultdict(float)
        self._news_due: dict[str, _Lull] = {}
        self._catch_up_due: dict[str, _Lull] = {}
        self._unsaved: set[str] = set()
        self._saved_changes = 0
        self._next_save_s = 0.0
        try:
            self._restore()
        except ArchiveError as error:
            self._disk_failed(error)

    def _restore(self) -> None:
        self.outbox = Outbox(self._archive.notices())
        for name, saved in self._archive.buoys().items():
            if name not in self.fleet.retired:
                self.fleet.buoys[name], self._told[name] = saved.loaded(name, self.now_s())
                self._news_due[name] = _Lull(0, 0)  # the last run may have ended before it told all
        self.client_id = self._archive.client_id()
        if self._archive.note_boot(Clock().boot):  # a power cut takes the broker or the router down too
            self._silence.allow_time_to_return(self.now_s())

    def receive(self, topic: str, payload: bytes, arrival: Arrival) -> None:
        """Raises `ArchiveError` if an observation could not be kept, so that the broker keeps it."""
        if topic.endswith("/weather"):
            self._take_weather(topic.split("/")[1], payload)
            return
        now_s = self.now_s()
        message = self.fleet.admit(topic, payload, now_s)
        if message is None:
            return
        name = message.buoy
        report = self.fleet.buoys[name].take(message, arrival, now_s)
        self._last_message_s[name] = time.monotonic()
        self._unsaved.add(name)
        if report:
            announcer.note(self._told[name], report)
        if report or isinstance(message, Health):
            changes_visit = isinstance(message, Health) and announcer.visit_in(message) != self._told[name].visit
            if changes_visit or (message.time_trusted and abs(now_s - clock_s_of(message)) < _FRESH_S):
                self._tell_news(name)
            else:  # a newer report may be right behind it
                self._news_due.setdefault(name, _Lull(quiet_s=0.5, deadline_s=time.monotonic() + 15))
        if isinstance(message, Observation) and not self.disk_error:
            try:
                self._archive.keep(message)
            except ArchiveError as error:
                self._disk_failed(error)
                raise

    def _take_weather(self, buoy: str, payload: bytes) -> None:
        """From the broker, and not from the fetcher, so that what is kept is what the buoy could hear."""
        if not payload or buoy in self.fleet.retired:
            return
        try:
            message = decode_weather(payload, buoy, self.now_s())
        except ValueError:
            self.fleet.ignored += 1
            return
        if buoy not in self.weather and len(self.weather) >= MAX_BUOYS:
            return
        self.weather[buoy] = max(message, self.weather.get(buoy, message), key=lambda each: each.fetched_at)
        with suppress(ArchiveError):  # the next reading finds that out, and tells it
            self._archive.keep_weather(buoy, message.series())

    def _tell_news(self, name: str) -> None:
        self._news_due.pop(name, None)
        told = self._told[name]
        observations = partial(self._archive.observations, name)
        self.outbox.add(announcer.news(self.fleet.buoys[name], told, observations, self.now_s()))
        self._unsaved.add(name)
        if told.untold.keys() - told.standing.keys():
            self._catch_up_due.setdefault(name, _Lull(quiet_s=2, deadline_s=time.monotonic() + 600))

    def tick(self, broker_error: str | None) -> None:
        """Call it several times a second, connected or not."""
        now_s = self.now_s()
        if broker_error:
            self.outbox.add(self._silence.while_disconnected(broker_error, now_s))
        else:
            self.outbox.add(self._silence.while_connected(now_s))
        for name in self._take_due(self._news_due):
            self._tell_news(name)
        for name in self._take_due(self._catch_up_due):
            self._tell_news(name)
            del self._catch_up_due[name]
            observations = partial(self._archive.observations, name)
            self.outbox.add(announcer.catch_up(self.fleet.buoys[name], self._told[name], observations, now_s))
        has_notices = self.outbox.changes != self._saved_changes and not self.disk_error
        if has_notices or time.monotonic() >= self._next_save_s:
            self.save()

    def _take_due(self, lulls: dict[str, _Lull]) -> list[str]:
        due = [name for name, lull in lulls.items() if lull.has_come(self._last_message_s[name])]
        for name in due:
            del lulls[name]
        return due

    def check_silence(self) -> None:
        """Only once all that the broker held has been heard."""
        if found := self._silence.check_buoys(self.fleet.buoys.values(), self._told, self.now_s()):
            self.outbox.add(found)
            self._unsaved.update(subject.partition("/")[0] for notice in found for subject in notice.subjects)

    def save(self) -> None:
        changes = self.outbox.changes
        try:
            if self.disk_error:
                self._archive.check_room()
            if self._unsaved or changes != self._saved_changes:
                self._archive.save({name: self._stored(name) for name in self._unsaved}, self.outbox.snapshot())
            self.client_id = self.client_id or self._archive.client_id()
        except ArchiveError as error:
            self._disk_failed(error)
            return
        self._unsaved.clear()
        self._saved_changes = changes
        self._next_save_s = time.monotonic() + _SAVE_INTERVAL_S
        if self.disk_error:
            log.info("the archive is being written again")
            self.disk_error = None
            self.outbox.add([notices.disk_back(self.now_s())])

    def _stored(self, name: str) -> StoredBuoy:
        return StoredBuoy.of(self.fleet.buoys[name], self._told[name])

    def _disk_failed(self, error: ArchiveError) -> None:
        if not self.disk_error:
            log.error("%s", error)
            self.outbox.add([notices.disk_failed(self.now_s(), str(error))])
        self.disk_error = str(error)
        self.client_id = None
        self._next_save_s = time.monotonic() + DISK_RETRY_S
