"""What people know about one buoy, so that nothing is told twice and no alarm is dropped."""

from msgspec import Struct, field

from reefcast.core.alert import Alert, EndedAlert


class Chase(Struct):
    """One person's pursuit by the alarms that one report raised."""

    person: str
    names: list[str]
    began_s: float
    due_s: float | None  # of its next step; None when it has taken them all
    repeats: int = 0


class Acknowledgement(Struct):
    by: str
    at_s: float


class Told(Struct):
    """Raisings are keyed by `key_of`."""

    standing: dict[str, Alert] = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)  # the source of each standing one
    since_s: dict[str, float] = field(default_factory=dict)  # when each was raised, by the shore's clock
    over: list[str] = field(default_factory=list)
    untold: dict[str, EndedAlert] = field(default_factory=dict)  # seen in some report, and perhaps over
    foreseen_s: dict[str, float] = field(default_factory=dict)  # by warning: the hour that it last foresaw
    audience: dict[str, list[str]] = field(default_factory=dict)  # the routes by which each trouble was told
    silent: bool = False
    clash: bool = False
    visit: str | None = None
    chases: list[Chase] = field(default_factory=list)
    acknowledged: dict[str, Acknowledgement] = field(default_factory=dict)  # by the name of a standing alarm
    reminded_s: dict[str, float] = field(default_factory=dict)  # by chore
    unserviced_since_s: float | None = None  # its last visit, or else when it was first heard
