"""The buoy's one record."""

from msgspec import Struct

from reefcast.messages import Observation, Value
from reefcast.times import moment


class Stamp(Struct, frozen=True):
    boot: str
    monotonic_s: float
    utc_s: float  # the best guess, unless trusted
    trusted: bool


class Reading(Struct, frozen=True):
    id: str
    stamp: Stamp
    instrument: str
    values: dict[str, Value]
    revision: int = 0  # how often its time has been corrected

    def observation(self, buoy: str, sequence: int) -> Observation:
        return Observation(
            buoy=buoy,
            reading_id=self.id,
            revision=self.revision,
            time=moment(self.stamp.utc_s),
            time_trusted=self.stamp.trusted,
            instrument=self.instrument,
            values=self.values,
            sequence=sequence,
        )
