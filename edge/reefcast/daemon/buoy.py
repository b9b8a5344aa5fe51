"""The pipeline on a buoy: each thing that happens goes through it, and into the store with its messages."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence

from reefcast.config import Config
from reefcast.core.reading import Reading, Stamp, new_id
from reefcast.core.records import recast
from reefcast.core.times import moment
from reefcast.daemon import host, saved_state, schedule, timeline
from reefcast.daemon.clock import Clock
from reefcast.daemon.reporter import Closing, RemoteState, Reporter
from reefcast.daemon.weather import WeatherAtHand
from reefcast.forecast.naive import naive_forecasts
from reefcast.forecast.prediction import ModelResult
from reefcast.messages import Forecast, Message
from reefcast.pipeline import Pipeline
from reefcast.quality.assess import assess
from reefcast.quality.recent import SPAN_S, RecentReadings
from reefcast.quality.weeks import RecentWeeks
from reefcast.sensors.bus import Sample
from reefcast.sensors.calibration import measurements_in
from reefcast.sensors.driver import Request
from reefcast.sensors.settings import InstrumentSettings
from reefcast.store.store import Outgoing, Store
from reefcast.store.stored import StoredStamp
from reefcast.uplink.publisher import MqttPublisher

log = logging.getLogger(__name__)


class Buoy:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        store: Store,
        publisher: MqttPublisher,
        weather: WeatherAtHand,
        instrument_errors: Mapping[str, str | None],
        remote_state: Callable[[], RemoteState],
        sleeps: bool,
    ) -> None:
        """Picks up from what the store holds."""
        self._config = config
        self._clock = clock
        self._store = store
        self._publisher = publisher
        self._weather = weather
        self._instrument_errors = instrument_errors
        self._remote_state = remote_state
        self._visit: str | None = None
        state = saved_state.load_state(store)
        self._state = state
        if state.board_serial not in ("", host.board_serial()):  # a copy of another buoy's card
            state.alerts.series = new_id()
        state.board_serial = host.board_serial()
        self._told = state.alerts.gist()
        self._pipeline = Pipeline(
            config.layout(),
            config.alerts.rules(),
            config.period_s,
            state,
            saved_state.load_calibrators(store),
            config.alerts.max_monthly_mean,
        )
        self._reporter = Reporter(config, self._pipeline, state, store, sleeps)

        clocks = clock.read()
        resumed = timeline.resume(saved_state.load_timeline(store), clocks)
        self._timeline, step = timeline.follow(resumed, clocks, config.rtc)
        if not timeline.hours_still_hold(state.closed_hour, state.boot, state.trusted, self.now(), step is not None):
            self._forget_hours()
        self._adopt_time(step)
        self._pipeline.lookout.follow_configuration(moment(self.now().utc_s))
        log.info("%s started with %s time", config.buoy, self._timeline.source)

    def now(self) -> Stamp:
        return self._timeline.stamp(self._clock.monotonic_s())

    def follow_clock(self, gps_offset_s: float | None) -> bool:
        """Returns whether the time stepped."""
        self._timeline, step = timeline.follow(self._timeline, self._clock.read(), self._config.rtc, gps_offset_s)
        if step:
            log.info("the time is now from %s, and moved by %.0f s", self._timeline.source, step.size_s)
            self._forget_hours()
            self._adopt_time(step)
            self._commit(with_alerts=True)
        return step is not None

    def _forget_hours(self) -> None:
        self._state.closed_hour = None
        self._pipeline.calibrators.forget_hours()

    def _adopt_time(self, step: timeline.Step | None) -> None:
        now = self.now()
        if step and step.better_source:
            alerts = self._state.alerts
            wrong_now_s = now.utc_s - step.size_s
            alerts.redate(wrong_now_s - now.monotonic_s, wrong_now_s, step.size_s)
            sequence = alerts.next_sequence(now.utc_s)
            self._store.redate(now, timeline.STEP_S, sequence, saved_state.state_rows(self._state, self._timeline))
        self._pipeline.recent = RecentReadings(self._store.recent(now, SPAN_S))
        self._pipeline.weeks = RecentWeeks(self._store.weeks(now, self._pipeline.layout.channel_names))

    @property
    def in_service(self) -> bool:
        return self._visit is not None

    def set_visit(self, visit: str | None) -> None:
        if visit != self._visit:
            log.info("service visit %s", "started" if visit else "ended")
            now = self.now()
            self._visit = visit
            self._state.serviced_s = now.utc_s if now.trusted else None
            self.publish_health()

    def sampling_period_s(self) -> float:
        faster = self._config.sample_faster_in_low_oxygen and self._pipeline.lookout.oxygen_is_low()
        return schedule.sampling_period_s(self._config.period_s, faster)

    def request_for(self, instrument: InstrumentSettings) -> Request:
        now = self.now()
        wipe = schedule.wipe_is_due(instrument.wipe_interval_s, self._unwiped_s(instrument.name, now))
        return Request(self._pipeline.recent.current_values(now.utc_s), wipe)

    def _unwiped_s(self, name: str, now: Stamp) -> float:
        """Counted from reading to reading, so that it outlasts reboots with no true time."""
        since_reading_s = self._pipeline.recent.since_reading_s(name, now.utc_s, unknown_s=self._config.period_s)
        return self._state.unwiped_s.get(name, math.inf) + since_reading_s

    def record(self, sample: Sample, is_second_sample: bool, taken_in_service: bool) -> bool:
        """Returns whether to sample the instrument again at once."""
        now = self.now()
        name = sample.instrument.name
        in_service = self.in_service or taken_in_service
        if sample.instrument.wipe_interval_s:
            self._state.unwiped_s[name] = 0 if sample.wiped else self._unwiped_s(name, now)
        pipeline = self._pipeline
        values = assess(pipeline.layout, name, measurements_in(sample, in_service), now.utc_s, pipeline.recent)
        reading = Reading(new_id(), now, name, values)
        try:
            return pipeline.take_reading(reading, is_second_sample, in_service)
        finally:
            self._commit([self._reporter.observation(reading)], reading, with_health=False)

    def awaits_confirmation(self) -> bool:
        return bool(self._state.alerts.suspected)

    def raise_unconfirmed(self) -> None:
        self._state.alerts.raise_suspected(list(self._state.alerts.suspected))
        self._commit()

    def last_good_times_s(self) -> list[float]:
        return self._pipeline.last_good_times_s()

    def has_closed(self, hour: int) -> bool:
        return hour <= (self._state.closed_hour or 0)

    def closing(self, hour: int) -> Closing:
        recent = self._pipeline.recent
        window, flags = recent.window(hour)
        return Closing(window, flags, self._pipeline.weeks.take(window), self._weather.around(hour, self.now(), recent))

    def close_hour(self, closing: Closing, result: ModelResult | None) -> None:
        """`result` is None if there was nothing to forecast from."""
        window = closing.window
        now = self.now()
        state = self._state
        state.closed_hour = window.hour
        state.boot = now.boot
        state.trusted = now.trusted
        state.ranges = {}
        forecasts = []
        try:
            naive = naive_forecasts(window.values[None])[0]
            issued = self._pipeline.close_hour(window, result, now, naive, self.in_service, closing.weather.values)
            if issued and result:
                forecasts.append(self._reporter.forecast(issued, result.model, closing, now))
                self._remember(forecasts[0], [*result.warnings, *filter(None, [self._weather.error])])
        finally:  # whatever became of the forecast, the shore hears from the buoy
            self._commit(forecasts, with_alerts=True)

    def _remember(self, forecast: Forecast, warnings: Sequence[str]) -> None:
        """For `health`."""
        state = self._state
        if forecast.model != state.model:
            log.info("; ".join([f"forecasting with {forecast.model}", *warnings]))
        state.model = forecast.model
        state.warnings = list(warnings)
        for name, each in forecast.variables.items():
            if each.low and each.high:
                state.ranges[name] = each.low.value, each.high.value

    def publish_health(self) -> None:
        self._commit()

    def keep_weather(self) -> None:
        """A buoy that sleeps may hear it only after its forecast, and then has it for the next."""
        if self._weather.has_news():
            self._store.commit(state=self._weather.rows())

    def publish(self, message: Outgoing) -> None:
        self._store.commit(messages=[message])
        self._publisher.wake()

    def _commit(
        self,
        messages: Sequence[Message] = (),
        reading: Reading | None = None,
        with_alerts: bool = False,
        with_health: bool = True,
    ) -> None:
        """Messages and the state that they came from, in one transaction. A change of the alerts always goes too."""
        now = self.now()
        alerts_changed = self._state.alerts.gist() != self._told
        if alerts_changed:
            log.info("alerts: %s", ", ".join(self._state.alerts.active) or "none")
        outgoing = [Outgoing.of(message) for message in messages]
        if with_alerts or alerts_changed:
            outgoing.append(Outgoing.of(self._reporter.alert_set(now)))
        source = self._timeline.source
        health = self._reporter.health(
            now, source, self._instrument_errors, self._publisher.error, self._visit, self._remote_state()
        )
        rows = saved_state.state_rows(self._state, self._timeline)
        rows |= {"health": health, "beat": recast(now, StoredStamp)}  # for `reefcast status`
        if with_health or alerts_changed:
            outgoing += [Outgoing.of(health), *self._reporter.discovery(health, now)]
            rows |= saved_state.calibrator_rows(self._pipeline.calibrators) | self._weather.rows()
        self._store.commit(reading, outgoing, rows)
        self._told = self._state.alerts.gist()
        self._publisher.wake(urgent=alerts_changed)
