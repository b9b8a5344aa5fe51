"""The daemon: sample, assess, store, close the hour, forecast, alert, publish.

One thread owns all state. Ports, the model and the broker each wait in threads of their own.
"""

import logging
import threading
import time
from functools import partial

from reefcast.config import Config
from reefcast.daemon import host, visits
from reefcast.daemon.clock import STEP_S, Clock, Events, Timeline
from reefcast.daemon.health import health_of, sensors_of
from reefcast.daemon.outlook import Memory, Outlook
from reefcast.daemon.sampling import Samplers
from reefcast.forecast.chain import Answer, best_answer
from reefcast.forecast.features import fill_gaps
from reefcast.forecast.worker import Worker
from reefcast.messages import Message, new_id
from reefcast.quality.assess import assess
from reefcast.quality.hourly import HALF_HOUR_S
from reefcast.quality.ring import SPAN_S, Ring
from reefcast.reading import Reading, Stamp
from reefcast.sensors.bus import Sample
from reefcast.store.store import Outgoing, Store
from reefcast.uplink.courier import Courier
from reefcast.uplink.home_assistant import discovery
from reefcast.variables import HOUR_S, VARIABLES, Array

log = logging.getLogger(__name__)
_DELIVERY_PATIENCE_S = 30


class Daemon:
    def __init__(self, config: Config, clock: Clock, once: bool = False) -> None:
        self._config, self._clock, self._once = config, clock, once
        self._events, self._stopping = Events(), False
        self._period_s = 60 * config.sample_minutes
        self._measured = {channel.name for each in config.instrument for channel in each.channels}
        self._samplers, self._worker = Samplers(config.instrument, self._events, self._record), Worker()
        self._forecasting = self._in_service = False
        self._taken_in_service: set[str] = set()
        self._announced: object = None  # to Home Assistant

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        self._events.put(lambda: None)

    def run(self, until_s: float = float("inf")) -> None:
        """With `once` or `until_s` (UTC), it waits a while for the broker before it returns."""
        with host.sole_daemon(self._config.state_folder):
            self._restore()
            self._courier.start()
            host.notify("READY=1")
            try:
                self._loop(until_s)
                self._await_delivery()
            finally:
                host.notify("STOPPING=1")
                self._samplers.stop()
                self._worker.kill()
                self._courier.stop()
                self._store.database.close()

    def _restore(self) -> None:
        config = self._config
        self._store = store = Store(config.state_folder, config.buoy, config.store_mb << 20)
        self._courier = Courier(config.mqtt, config.buoy, store)
        self._timeline = Timeline.resume(self._clock, store.state("timeline", Timeline))
        memory = store.state("memory", Memory) or Memory()
        self._outlook = Outlook(config, memory, partial(store.state, kind=bytes))
        self._next_sample_s = self._clock.monotonic_s()
        if (step_s := self._timeline.follow(self._clock, config.rtc)) is not None:
            store.restamp(self._clock.boot, step_s, {"timeline": self._timeline})
        now = self._now()
        same_times = (memory.trusted and now.trusted) if memory.boot != now.boot else step_s is None
        if not same_times or (memory.closed_hour or 0) > now.utc_s / HOUR_S + 1:
            self._outlook.forget_hours()
        self._ring = Ring(store.recent(now, SPAN_S))
        self._follow_service()
        self._publish()
        log.info("%s started with %s time", config.buoy, self._timeline.source)

    def _loop(self, until_s: float) -> None:
        watchdog = host.Watchdog()
        while not self._stopping:
            self._follow_clock()
            now = self._now()
            if now.monotonic_s >= self._next_sample_s:
                self._samplers.request(now.monotonic_s)
                self._schedule(now)
            self._follow_service()
            self._samplers.start_due(now.monotonic_s, partial(self._ring.water, now.utc_s))
            self._close_hour(now)
            busy = bool(self._samplers.due) or self._forecasting
            if not busy and (self._once or now.utc_s + self._next_sample_s - now.monotonic_s > until_s):
                return
            if not self._forecasting:
                self._worker.release_if_idle()
            if self._courier.is_alive() and not self._samplers.stuck(now.monotonic_s):
                watchdog.feed()
            wait_s = min(self._next_sample_s - now.monotonic_s, HALF_HOUR_S + 0.5 - now.utc_s % HALF_HOUR_S)
            if event := self._clock.wait(self._events, wait_s, busy):
                try:
                    event()
                except Exception:  # measuring never stops because something else broke
                    log.exception("a step failed; carrying on")

    def _schedule(self, now: Stamp) -> None:
        # Just after each slot's start, and never the same slot twice, whatever the rounding.
        wait_s = self._period_s + 1.01 - (now.utc_s + 1) % self._period_s
        self._next_sample_s = float("inf") if self._once else now.monotonic_s + wait_s

    def _now(self) -> Stamp:
        return self._timeline.stamp(self._clock.monotonic_s())

    def _follow_clock(self, gps_offset_s: float | None = None) -> None:
        if (step_s := self._timeline.follow(self._clock, self._config.rtc, gps_offset_s)) is not None:
            log.info("the time is now from %s; this boot's readings move by %.0f s", self._timeline.source, step_s)
            self._outlook.forget_hours()
            self._store.restamp(self._clock.boot, step_s, {"timeline": self._timeline} | self._outlook.state())
            now = self._now()
            self._ring = Ring(self._store.recent(now, SPAN_S))
            self._schedule(now)
            self._publish()

    def _follow_service(self) -> None:
        if in_service := visits.in_service(self._config.state_folder, self._clock, self._period_s):
            self._samplers.release_ports()
            self._taken_in_service |= self._samplers.due  # even if the visit ends before they answer
        if in_service != self._in_service:
            log.info("service visit %s", "started" if in_service else "ended")
            now, self._in_service = self._now(), in_service
            self._outlook.memory.serviced_s = now.utc_s if now.trusted else None
            self._publish()

    def _record(self, sample: Sample) -> None:
        if sample.gps_fix:
            utc_s, arrived_s = sample.gps_fix
            self._follow_clock(utc_s + time.monotonic() - arrived_s - self._clock.monotonic_s())
        if sample.instrument.channels:
            self._follow_service()
            now, in_service = self._now(), self._in_service or sample.instrument.name in self._taken_in_service
            self._taken_in_service.discard(sample.instrument.name)
            values = assess(sample, now.utc_s, self._ring, self._measured, in_service)
            reading = Reading(new_id(), now, sample.instrument.name, values)
            self._store.commit(reading, state={"timeline": self._timeline})
            self._ring.add(reading)
            self._courier.wake()

    def _hour_to_close(self, now: Stamp) -> int | None:
        """An hour closes once no later reading could be nearer to its top, and at half past at the latest."""
        hour, past_s = divmod(now.utc_s + self._once * self._period_s / 2, HOUR_S)
        if hour <= (self._outlook.memory.closed_hour or 0):
            return None
        next_s = past_s + self._next_sample_s - now.monotonic_s
        good_at = [self._ring.last_good.get(name, (0.0,))[0] for name in self._measured if name in VARIABLES]
        settled = next_s > HALF_HOUR_S or all(abs(when - hour * HOUR_S) <= next_s for when in good_at)
        overdue = past_s > HALF_HOUR_S and not self._once
        return int(hour) if overdue or (settled and not self._samplers.due) else None

    def _close_hour(self, now: Stamp) -> None:
        if self._forecasting or (hour := self._hour_to_close(now)) is None:
            return
        window, flags = self._ring.window(hour)
        self._forecasting = True

        def forecast() -> None:
            answer = None
            try:
                if (now.trusted or not self._once) and fill_gaps(window[None])[1].any():
                    config, timed = self._config, hour if now.trusted else None
                    answer = best_answer(self._worker, config.state_folder, window, timed, config.position)
            finally:
                self._events.put(partial(self._announce, hour, window, flags, answer, now))

        threading.Thread(target=forecast, daemon=True).start()

    def _announce(self, hour: int, window: Array, flags: Array, answer: Answer | None, closed_at: Stamp) -> None:
        self._forecasting, outlook, now = False, self._outlook, self._now()
        if (
            abs(closed_at.utc_s - closed_at.monotonic_s - self._timeline.offset_s) > STEP_S
            or closed_at.trusted != now.trusted
        ):
            return  # the clock was corrected meanwhile, so the hour is closed again under its true label
        if answer and answer.model != outlook.memory.model:
            log.info("; ".join([f"forecasting with {answer.model}", *answer.warnings]))
        forecast = outlook.close(hour, window, flags, answer, now)
        if not self._in_service:
            sampled = [each for each in self._config.instrument if each.name in self._samplers.errors]
            outlook.judge(hour, self._ring, forecast.risks if forecast else {}, sampled, now)
        self._publish(outlook.alert_set(now), *filter(None, [forecast]))

    def _publish(self, *messages: Message) -> None:
        """With the health, and the state that they came from, in one transaction."""
        config, now = self._config, self._now()
        sensors = sensors_of(config, self._ring, self._samplers.errors, now)
        health = health_of(
            config,
            now,
            self._timeline.source,
            sensors,
            self._outlook,
            self._store,
            self._courier.error,
            self._in_service,
        )
        outgoing = [Outgoing.of(message) for message in (*messages, health)]
        units = {name: sensor.latest.unit for name, sensor in sensors.items() if sensor.latest}
        if config.home_assistant and (announcement := (units, now.utc_s // 86400)) != self._announced:
            self._announced = announcement  # daily too, for a broker that has lost its retained messages
            outgoing.append(discovery(config.buoy, units))
        self._store.commit(messages=outgoing, state=self._outlook.state() | {"health": health, "beat": now})
        self._courier.wake()

    def _await_delivery(self) -> None:
        """For as long as the backlog shrinks."""
        least, deadline = float("inf"), 0.0
        while not self._stopping and (backlog := self._store.backlog()):
            if backlog < least:
                least, deadline = backlog, time.monotonic() + _DELIVERY_PATIENCE_S
            if time.monotonic() > deadline:
                log.warning("%d messages wait on disk for the broker", backlog)
                return
            time.sleep(0.02)
