"""Sampling every port at once, each in its own thread."""

import logging
import threading
from collections.abc import Callable, Sequence

from reefcast.core.times import HOUR_S
from reefcast.core.variables import sources_of
from reefcast.daemon.clock import Events
from reefcast.sensors.bus import Bus, Sample
from reefcast.sensors.driver import Request
from reefcast.sensors.settings import InstrumentSettings

log = logging.getLogger(__name__)
_PATIENCE_S = 120  # for another instrument's temperature or salinity
_STUCK_S = 3 * HOUR_S  # every wait in a driver is shorter than this
_GIVES = dict.fromkeys(sources_of("salinity"), "salinity")


class Samplers:
    def __init__(
        self, instruments: Sequence[InstrumentSettings], events: Events, on_sample: Callable[[Sample, bool], None]
    ) -> None:
        """`on_sample` is called through `events`, with each sample and whether it is a second one."""
        self._instruments = instruments
        self._events = events
        self._on_sample = on_sample
        self._buses = {instrument.port: Bus() for instrument in instruments}
        self._due: dict[str, float] = {}  # by instrument name: since when
        self._running: dict[str, float] = {}  # by port: since when
        self._again: set[str] = set()
        self.errors: dict[str, str | None] = {}  # of each instrument that has been sampled

    @property
    def due(self) -> set[str]:
        return set(self._due)

    def stuck(self, monotonic_s: float) -> bool:
        return any(monotonic_s - since > _STUCK_S for since in self._running.values())

    def request(self, monotonic_s: float) -> None:
        self._due = {instrument.name: monotonic_s for instrument in self._instruments} | self._due

    def request_again(self, name: str, monotonic_s: float) -> None:
        """Ahead of the others on its port. But it waits a little for a temperature or salinity that is on its way,
        since the lack of one may be what was surprising."""
        self._due[name] = monotonic_s - _PATIENCE_S / 2
        self._again.add(name)

    def start_due(self, monotonic_s: float, request_for: Callable[[InstrumentSettings], Request]) -> None:
        due = [instrument for instrument in self._instruments if instrument.name in self._due]
        # The longest waiting goes first, so that a slow neighbour on the bus cannot starve it.
        for instrument in sorted(due, key=lambda each: (each.name not in self._again, self._due[each.name])):
            coming = {_GIVES.get(c.name, c.name) for other in due if other is not instrument for c in other.channels}
            needs = ("temperature", "salinity") if instrument.name in self._again else instrument.needs
            waits = coming.intersection(needs) and monotonic_s - self._due[instrument.name] < _PATIENCE_S
            if not waits and instrument.port not in self._running:
                self._running[instrument.port] = monotonic_s
                threading.Thread(target=self._sample, args=(instrument, request_for(instrument)), daemon=True).start()

    def release_ports(self) -> None:
        for port, bus in self._buses.items():
            if port not in self._running:
                bus.close()

    def stop(self) -> None:
        for bus in self._buses.values():
            bus.stop.set()
        self.release_ports()

    def _sample(self, instrument: InstrumentSettings, request: Request) -> None:
        bus = self._buses[instrument.port]
        try:
            sample = bus.sample(instrument, request)
        except Exception as error:  # a driver's bug costs one sample, like any other failure
            log.exception("the %s driver failed", instrument.driver)
            bus.close()
            sample = Sample(instrument, {}, f"met a bug in its driver: {error!r}")
        if bus.stop.is_set():  # the next life of the daemon needs the port
            bus.close()
        self._events.put(lambda: self._finish(sample))

    def _finish(self, sample: Sample) -> None:
        name = sample.instrument.name
        del self._due[name], self._running[sample.instrument.port]
        is_second_sample = name in self._again
        self._again.discard(name)
        if sample.error != self.errors.get(name):
            log.log(
                logging.WARNING if sample.error else logging.INFO,
                "%s %s",
                name,
                sample.error or "answers again",
            )
        self.errors[name] = sample.error
        self._on_sample(sample, is_second_sample)
