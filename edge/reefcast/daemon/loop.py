"""The daemon's loop: it waits for the clock and for its threads, and hands what happens to the `Buoy`.

One thread owns the buoy's state. Each port, the model and the broker wait in threads of their own.
"""

import logging
import math
import threading
import time
from functools import partial

from reefcast import heap
from reefcast.config import Config
from reefcast.core.reading import Stamp
from reefcast.daemon import host, schedule, visits
from reefcast.daemon.buoy import Buoy
from reefcast.daemon.clock import Clock, Events
from reefcast.daemon.remote import Remote, Start, described
from reefcast.daemon.reporter import Closing, RemoteState
from reefcast.daemon.sampling import Samplers
from reefcast.daemon.timeline import on_one_timeline
from reefcast.daemon.weather import WeatherAtHand
from reefcast.forecast.fallback import forecast_with_fallback
from reefcast.forecast.features import can_forecast
from reefcast.forecast.forked import ForkedWorker
from reefcast.forecast.prediction import ModelResult
from reefcast.forecast.worker import Worker
from reefcast.lock import exclusive_lock
from reefcast.messages import Weather, topic
from reefcast.sensors.bus import Sample
from reefcast.store.store import Store
from reefcast.uplink.publisher import MqttPublisher

log = logging.getLogger(__name__)
_DELIVERY_PATIENCE_S = 30
_DELIVERY_POLL_S = 0.02
_RESTART_PATIENCE_S = 2
_COMMAND_POLL_S = 0.1
_LONGEST_WAKE_S = 300


class Daemon:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        once: bool = False,
        start: Start | None = None,
        first_worker: ForkedWorker | None = None,
    ) -> None:
        """`start` tells which file the configuration is from. Without one, the buoy takes no commands."""
        self._config = config
        self._state_folder = config.state_folder  # made once, since every tick looks in it
        self._clock = clock
        self._once = once
        self._events = Events()
        self._samplers = Samplers(config.instrument, self._events, self._on_sample)
        self._worker = Worker(first_worker)
        self._start = start
        self._remote = Remote(start, clock, self._events) if start and config.downlink else None
        self._stopping = False
        self._forecasting = False
        self._taken_in_service: set[str] = set()  # instruments
        # On the monotonic clock.
        self._next_sample_s = -math.inf
        self._confirm_by_s = math.inf

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        self._events.put(lambda: None)

    @property
    def is_stopping(self) -> bool:
        return self._stopping

    def run(self, until_s: float = math.inf) -> Start | None:
        """Returns what to start again with, if a configuration from the shore is to be tried or undone.

        With `once` or `until_s` (UTC), it waits a while for the broker before it returns.
        """
        config = self._config
        remote = self._remote
        restart = None
        with exclusive_lock(config.state_folder):
            self.store = Store(config.state_folder, config.buoy, config.store_mb << 20)
            weather = WeatherAtHand(self.store, config.buoy, config.layout())
            listeners = {topic(config.buoy, Weather.kind): weather.receive} | (remote.listeners() if remote else {})
            self._publisher = MqttPublisher(config.mqtt, config.buoy, self.store, listeners)
            errors = self._samplers.errors
            self._buoy = Buoy(
                config, self._clock, self.store, self._publisher, weather, errors, self._remote_state, self._once
            )
            if remote:
                remote.start(self._buoy)
            self._follow_service()
            self._buoy.publish_health()
            self._publisher.start()
            host.notify("READY=1")
            try:
                restart = self._loop(until_s)
                self._await_delivery(_RESTART_PATIENCE_S if restart else math.inf)
                self._buoy.keep_weather()
            finally:
                if not restart:
                    host.notify("STOPPING=1")
                if remote:
                    remote.stop()
                self._samplers.stop()
                self._worker.kill()
                self._publisher.stop()
                self.store.database.close()
        return restart

    def _loop(self, until_s: float) -> Start | None:
        watchdog = host.Watchdog()
        began_s = time.monotonic()
        was_busy = False
        while not self._stopping:
            self._follow_clock()
            now = self._buoy.now()
            self._start_samples(now)
            self._give_up_confirming(now)
            self._start_forecast(now)
            measuring = bool(self._samplers.due) or self._forecasting
            has_commands = self._has_commands(time.monotonic() - began_s)
            is_busy = measuring or has_commands
            if was_busy and not is_busy:
                heap.return_free_memory()
            was_busy = is_busy
            if self._events.empty():
                errors = self._samplers.errors
                if self._remote and (restart := self._remote.restart_due(errors, self._publisher, measuring)):
                    return restart
                if not is_busy and (self._once or self._next_sample_utc_s(now) > until_s):
                    return None
            if not self._forecasting:
                self._worker.release_if_idle()
            if self._publisher.is_alive() and not self._samplers.stuck(now.monotonic_s):
                watchdog.feed()
            wake_at_s = min(self._next_sample_s, self._confirm_by_s)
            wait_s = min(wake_at_s - now.monotonic_s, schedule.until_half_hour_s(now.utc_s))
            if has_commands:
                wait_s = min(wait_s, _COMMAND_POLL_S)
            if event := self._clock.wait(self._events, wait_s, is_busy, self._has_visit):
                try:
                    event()
                except Exception:  # measuring never stops because something else broke
                    log.exception("a step failed; carrying on")
        return None

    def _has_visit(self) -> bool:
        """One that is under way, or that has just been logged."""
        return self._buoy.in_service or visits.is_logged(self._state_folder)

    def _has_commands(self, awake_s: float) -> bool:
        """Or may yet hear of some. A buoy that sleeps goes on with a long transfer at its next wake."""
        if self._remote is None:
            return False
        if self._remote.trial:
            return True
        if self._once and awake_s > min(_LONGEST_WAKE_S, self._config.period_s / 2):
            return False
        may_connect = not (self._publisher.has_connected or self._publisher.error) and awake_s < _DELIVERY_PATIENCE_S
        return may_connect or self._remote.is_busy()

    def _remote_state(self) -> RemoteState:
        if self._remote:
            return self._remote.state()
        return RemoteState(described(self._start.setup) if self._start else None)

    def _next_slot_s(self, now: Stamp) -> float:
        if self._once:
            return math.inf
        return now.monotonic_s + schedule.until_next_slot_s(now.utc_s, self._buoy.sampling_period_s())

    def _next_sample_utc_s(self, now: Stamp) -> float:
        return now.utc_s + self._next_sample_s - now.monotonic_s

    def _follow_clock(self, gps_offset_s: float | None = None) -> None:
        if self._buoy.follow_clock(gps_offset_s):
            self._next_sample_s = self._next_slot_s(self._buoy.now())

    def _follow_service(self) -> None:
        visit = visits.follow_visit(self._state_folder, self._clock, self._config.period_s)
        if visit:
            self._samplers.release_ports()
            self._taken_in_service |= self._samplers.due  # even if the visit ends before they answer
        self._buoy.set_visit(visit)

    def _start_samples(self, now: Stamp) -> None:
        if now.monotonic_s >= self._next_sample_s:
            self._samplers.request(now.monotonic_s)
            self._next_sample_s = math.inf
        self._next_sample_s = min(self._next_sample_s, self._next_slot_s(now))  # sooner, once oxygen is low
        self._follow_service()
        self._samplers.start_due(now.monotonic_s, self._buoy.request_for)

    def _on_sample(self, sample: Sample, is_second_sample: bool) -> None:
        if sample.gps_fix:
            age_s = time.monotonic() - sample.gps_fix.arrived_s
            self._follow_clock(sample.gps_fix.utc_s + age_s - self._clock.monotonic_s())
        trial = self._remote and self._remote.trial
        if trial and trial.note_sample(sample.instrument.name, sample.error):
            self._samplers.request_again(sample.instrument.name, self._clock.monotonic_s())
        if not sample.instrument.channels:
            return
        self._follow_service()
        name = sample.instrument.name
        taken_in_service = name in self._taken_in_service
        self._taken_in_service.discard(name)
        if self._buoy.record(sample, is_second_sample, taken_in_service):
            self._samplers.request_again(name, self._clock.monotonic_s())

    def _give_up_confirming(self, now: Stamp) -> None:
        if self._buoy.awaits_confirmation() and now.monotonic_s >= self._confirm_by_s:
            self._buoy.raise_unconfirmed()
        if self._buoy.awaits_confirmation():
            self._confirm_by_s = min(self._confirm_by_s, now.monotonic_s + schedule.CONFIRMATION_PATIENCE_S)
        else:
            self._confirm_by_s = math.inf

    def _hour_to_close(self, now: Stamp) -> int | None:
        sampling = bool(self._samplers.due)
        if self._once:
            return None if sampling else schedule.hour_of_wake(now.utc_s, self._config.period_s)
        return schedule.hour_to_close(now.utc_s, self._next_sample_utc_s(now), self._buoy.last_good_times_s(), sampling)

    def _start_forecast(self, now: Stamp) -> None:
        hour = self._hour_to_close(now)
        if self._forecasting or hour is None or self._buoy.has_closed(hour):
            return
        self._forecasting = True
        threading.Thread(target=self._forecast, args=(self._buoy.closing(hour), now), daemon=True).start()

    def _forecast(self, closing: Closing, began: Stamp) -> None:
        """In its own thread. A buoy that sleeps has no usable history without a trusted time."""
        result = None
        try:
            if (began.trusted or not self._once) and can_forecast(closing.window.values):
                hour = closing.window.hour if began.trusted else None
                config = self._config
                has_weather = closing.weather.values is not None
                result = forecast_with_fallback(
                    self._worker, config.state_folder, closing.weeks, hour, config.position, has_weather
                )
        finally:
            self._events.put(partial(self._on_forecast, closing, result, began))

    def _on_forecast(self, closing: Closing, result: ModelResult | None, began: Stamp) -> None:
        self._forecasting = False
        if on_one_timeline(began, self._buoy.now()):  # or else the hour is closed again, under its true label
            self._buoy.close_hour(closing, result)

    def _await_delivery(self, longest_s: float) -> None:
        """For as long as the backlog shrinks."""
        least = math.inf
        deadline_s = 0.0
        last_s = time.monotonic() + longest_s
        while not self._stopping and (backlog := self.store.unsent()):
            if backlog < least:
                least = backlog
                deadline_s = min(time.monotonic() + _DELIVERY_PATIENCE_S, last_s)
            if time.monotonic() > deadline_s:
                log.warning("%d messages wait on disk for the broker", backlog)
                return
            time.sleep(_DELIVERY_POLL_S)
