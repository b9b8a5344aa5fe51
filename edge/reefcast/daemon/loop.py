"""The daemon: sample, assess, store, close the hour, forecast, alert, publish.

One thread owns all state. Ports, the model and the broker each wait in threads of their own.
"""

import logging
import math
import threading
import time
from functools import partial

from reefcast.alerts.lookout import Lookout
from reefcast.config import Config
from reefcast.daemon import host, schedule, visits
from reefcast.daemon.clock import STEP_S, Clock, Events, Step, Timeline
from reefcast.daemon.health import health_of, sensors_of
from reefcast.daemon.outlook import Memory, Outlook
from reefcast.daemon.sampling import Samplers
from reefcast.forecast.chain import Answer, best_answer
from reefcast.forecast.features import fill_gaps
from reefcast.forecast.worker import Worker
from reefcast.messages import AlertSet, Health, HeatStress, Message, new_id
from reefcast.quality.assess import assess
from reefcast.quality.ring import SPAN_S, Ring
from reefcast.quality.stations import measured_names
from reefcast.reading import Reading, Stamp
from reefcast.sensors.bus import Sample
from reefcast.sensors.driver import Request
from reefcast.sensors.settings import Serial
from reefcast.store.store import Outgoing, Store
from reefcast.times import moment
from reefcast.uplink.courier import Courier
from reefcast.uplink.home_assistant import discovery
from reefcast.variables import HOUR_S, VARIABLES, Array

log = logging.getLogger(__name__)
_DELIVERY_PATIENCE_S = 30
_CONFIRMATION_PATIENCE_S = 120  # for a second sample, before the alert goes out unconfirmed


class Daemon:
    def __init__(self, config: Config, clock: Clock, once: bool = False) -> None:
        self._config, self._clock, self._once = config, clock, once
        self._events, self._stopping = Events(), False
        self._period_s = 60 * config.sample_minutes
        self._measured = measured_names(config.instrument)
        self._samplers, self._worker = Samplers(config.instrument, self._events, self._record), Worker()
        self._forecasting = self._in_service = False
        self._taken_in_service: set[str] = set()
        self._announced: object = None  # to Home Assistant
        self._run_id = new_id()[:8]
        self._confirm_by_s = math.inf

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
        if memory.board_serial not in ("", host.board_serial()):  # a copy of another buoy's card
            memory.alerts.series = new_id()
        memory.board_serial = host.board_serial()
        self._outlook = Outlook(config, memory, partial(store.state, kind=bytes))
        self._lookout = Lookout(memory.alerts, config.alerts.rules(), config.instrument, self._period_s)
        self._told = memory.alerts.gist()
        self._next_sample_s = self._clock.monotonic_s()
        step = self._timeline.follow(self._clock, config.rtc)
        now = self._now()
        same_times = (memory.trusted and now.trusted) if memory.boot != now.boot else step is None
        if not same_times or (memory.closed_hour or 0) > now.utc_s / HOUR_S + 1:
            self._outlook.forget_hours()
        self._adopt_time(step)
        self._lookout.follow_configuration(moment(now.utc_s))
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
                self._next_sample_s = self._next_slot_s(now)
            self._follow_service()
            self._samplers.start_due(now.monotonic_s, partial(self._request_for, now))
            self._give_up_confirming(now)
            self._close_hour(now)
            busy = bool(self._samplers.due) or self._forecasting
            if not busy and (self._once or now.utc_s + self._next_sample_s - now.monotonic_s > until_s):
                return
            if not self._forecasting:
                self._worker.release_if_idle()
            if self._courier.is_alive() and not self._samplers.stuck(now.monotonic_s):
                watchdog.feed()
            wake_at_s = min(self._next_sample_s, self._confirm_by_s)
            wait_s = min(wake_at_s - now.monotonic_s, schedule.until_half_hour_s(now.utc_s))
            if event := self._clock.wait(self._events, wait_s, busy):
                try:
                    event()
                except Exception:  # measuring never stops because something else broke
                    log.exception("a step failed; carrying on")

    def _next_slot_s(self, now: Stamp) -> float:
        if self._once:
            return math.inf
        period_s = self._period_s
        if self._config.sample_faster_in_low_oxygen and self._lookout.oxygen_is_low():
            period_s = min(period_s, schedule.LOW_OXYGEN_PERIOD_S)
        return now.monotonic_s + schedule.until_next_slot_s(now.utc_s, period_s)

    def _now(self) -> Stamp:
        return self._timeline.stamp(self._clock.monotonic_s())

    def _follow_clock(self, gps_offset_s: float | None = None) -> None:
        if step := self._timeline.follow(self._clock, self._config.rtc, gps_offset_s):
            log.info("the time is now from %s, and moved by %.0f s", self._timeline.source, step.size_s)
            self._outlook.forget_hours()
            self._adopt_time(step)
            self._next_sample_s = self._next_slot_s(self._now())
            self._commit([], with_alerts=True)

    def _adopt_time(self, step: Step | None) -> None:
        now = self._now()
        if step and step.better_source:
            wrong_now_s = now.utc_s - step.size_s
            self._lookout.board.redate(wrong_now_s - now.monotonic_s, wrong_now_s, step.size_s)
            sequence = self._lookout.board.next_sequence(now.utc_s)
            self._store.redate(now, STEP_S, sequence, {"timeline": self._timeline} | self._outlook.state())
        self._ring = Ring(self._store.recent(now, SPAN_S))

    def _follow_service(self) -> None:
        if in_service := visits.in_service(self._config.state_folder, self._clock, self._period_s):
            self._samplers.release_ports()
            self._taken_in_service |= self._samplers.due  # even if the visit ends before they answer
        if in_service != self._in_service:
            log.info("service visit %s", "started" if in_service else "ended")
            now, self._in_service = self._now(), in_service
            self._outlook.memory.serviced_s = now.utc_s if now.trusted else None
            self._publish()

    def _unwiped_s(self, name: str, now: Stamp) -> float:
        """Counted from reading to reading, so that it outlasts reboots with no true time."""
        since_reading_s = self._ring.since_reading_s(name, now.utc_s, unknown_s=self._period_s)
        return self._outlook.memory.unwiped_s.get(name, math.inf) + since_reading_s

    def _request_for(self, now: Stamp, instrument: Serial) -> Request:
        wipe = schedule.wipe_is_due(instrument.wipe_interval_s, self._unwiped_s(instrument.name, now))
        return Request(self._ring.water(now.utc_s), wipe)

    def _record(self, sample: Sample) -> None:
        if sample.gps_fix:
            utc_s, arrived_s = sample.gps_fix
            self._follow_clock(utc_s + time.monotonic() - arrived_s - self._clock.monotonic_s())
        if not sample.instrument.channels:
            return
        self._follow_service()
        now = self._now()
        name = sample.instrument.name
        in_service = self._in_service or name in self._taken_in_service
        self._taken_in_service.discard(name)
        if sample.instrument.wipe_interval_s:
            self._outlook.memory.unwiped_s[name] = 0 if sample.wiped else self._unwiped_s(name, now)
        reading = Reading(new_id(), now, name, assess(sample, now.utc_s, self._ring, self._measured, in_service))
        try:
            if not in_service and self._lookout.judge_reading(reading, self._ring, self._heat_stress(now)):
                self._samplers.request_again(name, now.monotonic_s)
        finally:
            self._ring.add(reading)
            observation = reading.observation(self._config.buoy, self._lookout.board.next_sequence(now.utc_s))
            self._commit([observation], reading, with_health=False)

    def _heat_stress(self, now: Stamp) -> HeatStress | None:
        return self._outlook.heat_stress(int(now.utc_s // HOUR_S)) if now.trusted else None

    def _give_up_confirming(self, now: Stamp) -> None:
        board = self._lookout.board
        if not board.suspected:
            self._confirm_by_s = math.inf
        elif now.monotonic_s < self._confirm_by_s:
            self._confirm_by_s = min(self._confirm_by_s, now.monotonic_s + _CONFIRMATION_PATIENCE_S)
        else:
            board.raise_suspected(list(board.suspected))
            self._confirm_by_s = math.inf
            self._publish()

    def _hour_to_close(self, now: Stamp) -> int | None:
        sampling = bool(self._samplers.due)
        if self._once:
            return None if sampling else schedule.hour_of_wake(now.utc_s, self._period_s)
        last_good_s = [self._ring.last_good.get(name, (0.0,))[0] for name in self._measured if name in VARIABLES]
        next_sample_utc_s = now.utc_s + self._next_sample_s - now.monotonic_s
        return schedule.hour_to_close(now.utc_s, next_sample_utc_s, last_good_s, sampling)

    def _close_hour(self, now: Stamp) -> None:
        hour = self._hour_to_close(now)
        if self._forecasting or hour is None or hour <= (self._outlook.memory.closed_hour or 0):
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
        forecast = None
        try:
            forecast = outlook.close(hour, window, flags, answer, now)
            if not self._in_service:
                self._lookout.judge_forecast(forecast.risks if forecast else {}, moment(now.utc_s))
                self._lookout.judge_heat_stress(self._heat_stress(now), self._ring, now.utc_s)
        finally:  # whatever became of the forecast, the shore hears from the buoy
            self._commit([*filter(None, [forecast])], with_alerts=True)

    def _publish(self) -> None:
        self._commit([])

    def _commit(
        self,
        messages: list[Message],
        reading: Reading | None = None,
        with_alerts: bool = False,
        with_health: bool = True,
    ) -> None:
        """Messages and the state that they came from, in one transaction. A change of the alerts always goes too."""
        now = self._now()
        board = self._lookout.board
        alerts_changed = board.gist() != self._told
        if with_alerts or alerts_changed:
            messages = [*messages, self._alert_set(now)]
        board.next_sequence(now.utc_s)
        health = self._health(now)
        outgoing = [Outgoing.of(message) for message in messages]
        state: dict[str, object] = {"timeline": self._timeline, "memory": self._outlook.memory}
        state |= {"health": health, "beat": now}
        if with_health or alerts_changed:
            outgoing += [Outgoing.of(health), *self._discovery(health, now)]
            state |= self._outlook.state()
        self._store.commit(reading, outgoing, state)
        self._told = board.gist()
        self._courier.wake(urgent=alerts_changed)
        if alerts_changed:
            self._next_sample_s = min(self._next_sample_s, self._next_slot_s(now))

    def _alert_set(self, now: Stamp) -> AlertSet:
        board = self._lookout.board
        return AlertSet(
            buoy=self._config.buoy,
            time_trusted=now.trusted,
            time=moment(now.utc_s),
            series=board.series,
            sequence=board.next_sequence(now.utc_s),
            active=list(board.active.values()),
            thresholds=self._lookout.thresholds(),
            ended=board.recently_ended(moment(now.utc_s)),
        )

    def _health(self, now: Stamp) -> Health:
        sensors = sensors_of(self._config, self._ring, self._samplers.errors, now)
        return health_of(
            self._config,
            now,
            self._timeline.source,
            sensors,
            self._outlook,
            self._store,
            self._courier.error,
            self._in_service,
            self._run_id,
        )

    def _discovery(self, health: Health, now: Stamp) -> list[Outgoing]:
        units = {name: sensor.latest.unit for name, sensor in health.sensors.items() if sensor.latest}
        announcement = units, now.utc_s // 86400  # daily too, for a broker that has lost its retained messages
        if not self._config.home_assistant or announcement == self._announced:
            return []
        self._announced = announcement
        return [discovery(self._config.buoy, units, sleeps=self._once)]

    def _await_delivery(self) -> None:
        """For as long as the backlog shrinks."""
        least, deadline = float("inf"), 0.0
        while not self._stopping and (backlog := self._store.unsent()):
            if backlog < least:
                least, deadline = backlog, time.monotonic() + _DELIVERY_PATIENCE_S
            if time.monotonic() > deadline:
                log.warning("%d messages wait on disk for the broker", backlog)
                return
            time.sleep(0.02)
