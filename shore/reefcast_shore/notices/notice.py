"""News, and the notice that it becomes for each person who wants it."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from reefcast_shore.settings import NoticeSeverity, Person
from reefcast_shore.style import Style

Priority = Literal["urgent", "high", "default", "low"]  # ntfy's names


class Notice(NamedTuple):
    title: str
    text: str
    priority: Priority
    subjects: tuple[str, ...] = ()  # what it raises, or at default priority what it ends


def subject_of(buoy: str, trouble: str) -> str:
    """`trouble` is an alert's name, "silent" or "service"."""
    return f"{buoy}/{trouble}"


class News(NamedTuple):
    """Of one buoy, or of the shore itself."""

    severities: Collection[NoticeSeverity]
    words: Callable[[Style], Notice]
    buoy: str | None = None
    raises: Sequence[str] = ()  # the names of measured alarms
    closes: Sequence[str] = ()  # likewise: they have ended, or been acknowledged

    def is_for(self, person: Person) -> bool:
        is_own = self.buoy is None or person.looks_after(self.buoy)
        return is_own and any(severity in person.severities for severity in self.severities)


class FleetNews(NamedTuple):
    """Of several buoys at once. Each person hears only of their own."""

    severity: NoticeSeverity
    words: Callable[[Sequence[str], Style], Notice]
    buoys: Sequence[str]
