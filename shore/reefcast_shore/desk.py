"""Where messages become the fleet's state and notices, and both are saved."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from reefcast.core.arrays import Array
from reefcast.daemon.clock import Clock
from reefcast.messages import Forecast, Health, Observation, Weather, decode_weather
from reefcast_shore.archive import events, forecasts, observations, state, weather
from reefcast_shore.archive.database import Archive, ArchiveError
from reefcast_shore.archive.stored import StoredBuoy
from reefcast_shore.buoy import SILENT_AFTER_S, Arrival, Buoy, Payload, Report, clock_s_of
from reefcast_shore.fleet import MAX_BUOYS, Fleet
from reefcast_shore.notices import announcer, chores, fleet_words, newcomers
from reefcast_shore.notices.chases import Chaser
from reefcast_shore.notices.notice import News
from reefcast_shore.notices.post import Post
from reefcast_shore.notices.silence import SilenceWatch
from reefcast_shore.notices.told import Told
from reefcast_shore.settings import WatchConfig

log = logging.getLogger(__name__)
_FRESH_S = 15 * 60
_SAVE_INTERVAL_S = 1
_MACHINE = Clock()
_CLOCK_STEP_S = 60
DISK_RETRY_S = 10.0


def _wall_offset_s() -> float:
    """It changes when the clock is set, and not while the machine sleeps."""
    return _MACHINE.wall_s() - _MACHINE.monotonic_s()


@dataclass
class _Lull:
    """Waits for a pause in one buoy's messages, but not for ever."""

    quiet_s: float
    deadline_s: float

    def has_come(self, last_message_s: float) -> bool:
        return time.monotonic() > min(last_message_s + self.quiet_s, self.deadline_s)


def _end_of_backlog() -> _Lull:
    return _Lull(quiet_s=0.5, deadline_s=time.monotonic() + 15)


class Desk:
    """Any thread may call its public methods, and read its public tables."""

    def __init__(self, config: WatchConfig, archive: Archive, post: Post, now_s: Callable[[], float]) -> None:
        self.now_s = now_s
        self.fleet = Fleet(config.retired)
        self.weather: dict[str, Weather] = {}  # the newest, by buoy
        self.told: defaultdict[str, Told] = defaultdict(Told)
        self.chores: dict[str, chores.Chores] = {}  # by buoy
        self.post = post
        self.alerts_kept_since_s: float | None = None
        self.disk_error: str | None = None
        self.client_id: str | None = None  # None while nothing can be saved
        self._archive = archive
        self._clean_every_days = config.clean_every_days
        self._lock = threading.RLock()
        self._chaser = Chaser(post, can_acknowledge=config.password_file is not None)
        self._silence = SilenceWatch(now_s())
        self._last_message_s: defaultdict[str, float] = defaultdict(float)
        self._news_due: dict[str, _Lull] = {}
        self._catch_up_due: dict[str, _Lull] = {}
        self._unsaved: set[str] = set()
        self._owed_to_newcomers: set[str] = set()  # buoys whose alerts may predate this configuration
        self._heard_live: set[str] = set()  # so their times are by this clock
        self._wall_offset_s = _wall_offset_s()
        self._saved_changes = -1  # so that the outboxes of this configuration are saved
        self._next_save_s = 0.0
        self._has_checked_silence = False
        try:
            self._restore()
        except ArchiveError as error:
            self._disk_failed(error)

    def _restore(self) -> None:
        with self._archive.writing() as database:
            handovers = self.post.restore(state.waiting(database))
            for name, saved in state.buoys(database).items():
                if name not in self.fleet.retired:
                    self.fleet.buoys[name], self.told[name] = saved.loaded(name, self.now_s())
                    self._news_due[name] = _end_of_backlog()  # the last run may have ended before it told all
                    self._owed_to_newcomers.add(name)
                    for handover in handovers:
                        newcomers.note_handover(name, self.told[name], handover)
                        self._unsaved.add(name)
            self.client_id = state.client_id(database)
            self.alerts_kept_since_s = state.alerts_kept_since_s(database)
            if state.note_boot(database, Clock().boot):  # a power cut takes the broker or the router down too
                self._silence.allow_time_to_return(self.now_s())

    def receive(self, topic: str, payload: bytes, arrival: Arrival) -> None:
        """Raises `ArchiveError` if the message could not be kept, so that the broker keeps it."""
        with self._lock:
            self._follow_clock()
            if topic.endswith("/weather"):
                self._take_weather(topic.split("/")[1], payload)
            elif message := self.fleet.admit(topic, payload, self.now_s()):
                self._take(self.fleet.buoys[message.buoy], message, arrival)

    def _follow_clock(self) -> None:
        """A Pi has no clock of its own, and may learn the time only after `watch` has started."""
        step_s = _wall_offset_s() - self._wall_offset_s
        if abs(step_s) > _CLOCK_STEP_S:
            self._wall_offset_s += step_s
            for name in self._heard_live:
                self.fleet.buoys[name].follow_shore_clock(step_s)
                told = self.told[name]
                told.unserviced_since_s = told.unserviced_since_s and told.unserviced_since_s + step_s
            self._silence.allow_time_to_return(self.now_s())

    def _take(self, buoy: Buoy, message: Payload, arrival: Arrival) -> None:
        now_s = self.now_s()
        name = buoy.name
        told = self.told[name]
        was_heard_s = buoy.heard_s
        report = buoy.take(message, arrival, now_s)
        self._unsaved.add(name)
        if arrival is Arrival.LIVE:
            self._heard_live.add(name)
        changes_visit = isinstance(message, Health) and announcer.visit_in(message) != told.visit
        if isinstance(message, Health):
            chores.note_service(told, message, now_s)
        if report:
            announcer.note(told, report)
        if report or isinstance(message, Health):
            if message.time_trusted and abs(now_s - clock_s_of(message)) < _FRESH_S:
                self._tell_news(name)
            else:  # a newer report may be right behind it
                self._news_due.setdefault(name, _end_of_backlog())
                for news in announcer.visit_news(buoy, told, now_s):  # or a visit that has ended would go untold
                    self.post.tell(news)
        if not self.disk_error:
            self._keep(buoy, message, report, changes_visit, was_heard_s)
        self._last_message_s[name] = time.monotonic()  # only now, or a slow card would pass for a lull

    def _keep(
        self, buoy: Buoy, message: Payload, report: Report | None, changes_visit: bool, was_heard_s: float | None
    ) -> None:
        error_s = buoy.error_of_clock_s(message.time_trusted)
        try:
            with self._archive.writing() as database:
                if isinstance(message, Observation):
                    observations.keep(database, message)
                if isinstance(message, Forecast):
                    forecasts.keep(database, message)
                if isinstance(message, Health) and (message.in_service or changes_visit) and error_s is not None:
                    events.note_visit(database, buoy.name, clock_s_of(message) + error_s)
                if report:
                    events.keep_report(database, buoy.name, report, error_s)
                if was_heard_s and buoy.heard_s and buoy.heard_s - was_heard_s > SILENT_AFTER_S:
                    events.keep(database, buoy.name, events.silence(was_heard_s, buoy.heard_s))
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
        with suppress(ArchiveError), self._archive.writing() as database:  # the next reading finds that out
            weather.keep(database, buoy, message.series())

    def _observations(self, buoy: str, start_s: float, last_s: float) -> Iterator[Observation]:
        """A notice must do without them when the disk fails."""
        with suppress(ArchiveError), self._archive.reading() as database:
            yield from observations.between(database, buoy, start_s, last_s + 1)

    def _tell_news(self, name: str) -> None:
        self._news_due.pop(name, None)
        told = self.told[name]
        before = newcomers.troubles(told)
        for news in announcer.news(self.fleet.buoys[name], told, partial(self._observations, name), self.now_s()):
            self._chaser.tell(news, told, self.now_s())
        newcomers.note_audience(name, told, before, self.post)
        self._unsaved.add(name)
        if told.untold.keys() - told.standing.keys():
            self._catch_up_due.setdefault(name, _Lull(quiet_s=2, deadline_s=time.monotonic() + 600))

    def tick(self, broker_error: str | None, caught_up: bool) -> None:
        """Call it several times a second, connected or not. `caught_up` is false while the broker's queue comes in."""
        with self._lock:
            self._follow_clock()
            now_s = self.now_s()
            for news in self._silence.check_broker(broker_error, now_s):
                self.post.tell(news)
            if caught_up:  # the queue may hold an alarm's end
                for name in self._take_due(self._news_due):
                    self._tell_news(name)
                for name in self._take_due(self._catch_up_due):
                    self._catch_up(name)
                self._tell_newcomers(now_s)
                self._chase(now_s)
            has_notices = self.post.changes != self._saved_changes and not self.disk_error
            if has_notices or time.monotonic() >= self._next_save_s:
                self.save()

    def _take_due(self, lulls: dict[str, _Lull]) -> list[str]:
        due = [name for name, lull in lulls.items() if lull.has_come(self._last_message_s[name])]
        for name in due:
            del lulls[name]
        return due

    def _catch_up(self, name: str) -> None:
        self._tell_news(name)
        self._catch_up_due.pop(name, None)
        buoy, told = self.fleet.buoys[name], self.told[name]
        for news in announcer.catch_up(buoy, told, partial(self._observations, name), self.now_s()):
            self.post.tell(news)

    def _tell_newcomers(self, now_s: float) -> None:
        """A silent buoy's alerts may be long over, so they wait until it is heard."""
        for name in list(self._owed_to_newcomers):
            buoy = self.fleet.buoys[name]
            if not buoy.silent(now_s) and name not in self._news_due:
                self._owed_to_newcomers.remove(name)
                if self.told[name].standing:
                    newcomers.tell_of_alerts(self.post, buoy, self.told[name], now_s)
                    self._unsaved.add(name)

    def _chase(self, now_s: float) -> None:
        for name, told in self.told.items():
            if told.chases and self._chaser.take_due_steps(self.fleet.buoys[name], told, now_s):
                self._unsaved.add(name)

    def acknowledge(self, name: str, keys: Collection[str], by: str) -> None:
        with self._lock:
            self._tell_news(name)  # or telling of the alarm would start it afresh
            alarms = self._chaser.acknowledge(self.fleet.buoys[name], self.told[name], keys, by, self.now_s())
            with suppress(ArchiveError), self._archive.writing() as database:
                events.note_acknowledgement(database, name, alarms, by)
            self.save()

    def check_silence(self) -> None:
        """Only once all that the broker held has been heard."""
        with self._lock:
            found = self._silence.check_buoys(self.fleet.buoys.values(), self.told, self.now_s())
            self.post.tell_of_fleet(found)
            for name in {name for news in found for name in news.buoys}:
                told = self.told[name]
                newcomers.note_audience(name, told, told.standing, self.post)
                self._unsaved.add(name)
            if not self._has_checked_silence:
                self._has_checked_silence = True
                self._tell_newcomers_of_silence()

    def _tell_newcomers_of_silence(self) -> None:
        silent = [buoy for buoy in self.fleet.buoys.values() if buoy.silent(self.now_s())]
        newcomers.tell_of_silence(self.post, silent, self.told)
        self._unsaved.update(buoy.name for buoy in silent)

    def check_chores(self, daily_lows_v: Mapping[str, Array]) -> None:
        """For the buoys that `daily_lows_v` names, with the lows of their batteries."""
        with self._lock:
            now_s = self.now_s()
            self.chores = {
                name: chores.chores_of(self.fleet.buoys[name], self.told[name], lows_v, self._clean_every_days, now_s)
                for name, lows_v in daily_lows_v.items()
            }
            reminders = chores.reminders(self.chores, self.told, self._clean_every_days, now_s)
            self.post.tell_of_fleet(reminders)
            self._unsaved.update(name for news in reminders for name in news.buoys)

    def save(self) -> None:
        """The buoys that changed, with all the notices that wait, so that none is lost or made twice."""
        with self._lock:
            changes = self.post.changes
            try:
                if self.disk_error:
                    self._archive.check_room()
                with self._archive.writing() as database:
                    for name in self._unsaved:
                        state.save_buoy(database, name, StoredBuoy.of(self.fleet.buoys[name], self.told[name]))
                    if changes != self._saved_changes:
                        state.save_waiting(database, self.post.waiting())
                    client_id = self.client_id or state.client_id(database)
            except ArchiveError as error:
                self._disk_failed(error)
                return
            self.client_id = client_id
            self._unsaved.clear()
            self._saved_changes = changes
            self._next_save_s = time.monotonic() + _SAVE_INTERVAL_S
            if self.disk_error:
                log.info("the archive is being written again")
                self.disk_error = None
                self.post.tell(News(["upkeep"], partial(fleet_words.disk_back, self.now_s())))

    def _disk_failed(self, error: ArchiveError) -> None:
        if not self.disk_error:
            log.error("%s", error)
            self.post.tell(News(["upkeep"], partial(fleet_words.disk_failed, self.now_s(), str(error))))
        self.disk_error = str(error)
        self.client_id = None
        self._next_save_s = time.monotonic() + DISK_RETRY_S
