"""The record that is kept of each buoy's state."""

from msgspec import Struct, field

from reefcast.core.records import recast
from reefcast.store.stored import StoredAlert, StoredEnding, StoredValue
from reefcast_shore.buoy import Buoy, Latest, Place, Source
from reefcast_shore.notices.told import Told


class StoredPlace(Struct):
    sequence: int | None
    clock_s: float
    trusted: bool


class StoredLatest(Struct):
    value: StoredValue
    place: StoredPlace
    taken_s: float | None


class StoredSource(Struct):
    sequence: int
    active: list[StoredAlert]
    first_clock_s: float = 0
    clock_s: float = 0
    trusted: bool = True
    arrived_s: float = 0
    run: str | None = None


class StoredChase(Struct):
    person: str
    names: list[str]
    began_s: float
    due_s: float | None
    repeats: int


class StoredAcknowledgement(Struct):
    by: str
    at_s: float


class StoredTold(Struct):
    standing: dict[str, StoredAlert] = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)
    over: list[str] = field(default_factory=list)
    untold: dict[str, StoredEnding] = field(default_factory=dict)
    foreseen_s: dict[str, float] = field(default_factory=dict)
    silent: bool = False
    clash: bool = False
    visit: str | None = None
    chases: list[StoredChase] = field(default_factory=list)
    acknowledged: dict[str, StoredAcknowledgement] = field(default_factory=dict)
    reminded_s: dict[str, float] = field(default_factory=dict)
    since_s: dict[str, float] = field(default_factory=dict)
    unserviced_since_s: float | None = None
    audience: dict[str, list[str]] = field(default_factory=dict)


class StoredBuoy(Struct):
    """Enough to show a buoy, and to tell nothing twice, without the broker."""

    heard_s: float | None = None
    latest: dict[str, StoredLatest] = field(default_factory=dict)
    sources: dict[str, StoredSource] = field(default_factory=dict)
    told: StoredTold = field(default_factory=StoredTold)
    clock_error_s: float | None = None

    @classmethod
    def of(cls, buoy: Buoy, told: Told) -> "StoredBuoy":
        latest = {
            name: StoredLatest(StoredValue.of(each.value), recast(each.place, StoredPlace), each.taken_s)
            for name, each in buoy.latest.items()
        }
        sources = recast(buoy.sources, dict[str, StoredSource])
        return cls(buoy.heard_s, latest, sources, recast(told, StoredTold), buoy.clock_error_s)

    def loaded(self, name: str, now_s: float) -> tuple[Buoy, Told]:
        buoy = Buoy(name, now_s, self.heard_s, sources=recast(self.sources, dict[str, Source]), clash=self.told.clash)
        buoy.clock_error_s = self.clock_error_s
        buoy.latest = {
            channel: Latest(each.value.loaded(), recast(each.place, Place), each.taken_s)
            for channel, each in self.latest.items()
        }
        return buoy, recast(self.told, Told)
