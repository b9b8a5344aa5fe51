"""The words of each notice about the equipment: silent buoys, chores, the broker and the shore's disk."""

from collections.abc import Mapping, Sequence

from reefcast_shore.notices.notice import Notice, subject_of
from reefcast_shore.style import Style

_MAX_NAMES = 20


def _listing(buoys: Sequence[str]) -> str:
    more = f" and {len(buoys) - _MAX_NAMES} more" if len(buoys) > _MAX_NAMES else ""
    return ", ".join(buoys[:_MAX_NAMES]) + more


def name_clash(buoy: str, now_s: float, style: Style) -> Notice:
    text = (
        f"Two buoys are reporting as {buoy} at {style.time(now_s)}. Their readings are mixed, and the alerts of both "
        "still reach you. Give one of them another `buoy` name."
    )
    return Notice(f"{buoy}: two buoys have this name", text, "high")


def silent(heard_s: Mapping[str, float], buoys: Sequence[str], style: Style) -> Notice:
    subjects = tuple(subject_of(buoy, "silent") for buoy in buoys)
    since = style.time(max(heard_s[buoy] for buoy in buoys))
    if len(buoys) == 1:
        text = f"Nothing heard from {buoys[0]} since {since}. Its alerts cannot reach you."
        return Notice(f"{buoys[0]}: buoy silent", text, "urgent", subjects)
    text = f"Nothing heard since {since} from {_listing(buoys)}. Check that buoys can reach the broker."
    return Notice(f"{len(buoys)} buoys silent", text, "urgent", subjects)


def heard_again(heard_s: Mapping[str, float], buoys: Sequence[str], style: Style) -> Notice:
    title = f"{buoys[0]}: buoy silent ended" if len(buoys) == 1 else f"{len(buoys)} buoys heard again"
    text = f"Heard again by {style.time(max(heard_s[buoy] for buoy in buoys))}: {_listing(buoys)}."
    return Notice(title, text, "default", tuple(subject_of(buoy, "silent") for buoy in buoys))


def chore(what: str, details: Mapping[str, str], advice: str, buoys: Sequence[str], _style: Style) -> Notice:
    """`details` are by buoy."""
    title = f"{buoys[0]}: {what}" if len(buoys) == 1 else f"{len(buoys)} buoys: {what}"
    lines = [f"{buoy}: {details[buoy]}" for buoy in buoys[:_MAX_NAMES]]
    if len(buoys) > _MAX_NAMES:
        lines.append(f"The page shows {len(buoys) - _MAX_NAMES} more.")
    return Notice(title, "\n".join([*lines, advice]), "low")


def broker_lost(since_s: float, cause: str, style: Style) -> Notice:
    text = f"Since {style.time(since_s)}, no alert from any buoy can reach you. The cause: {cause}."
    return Notice("reefcast: the broker cannot be reached", text, "urgent", ("broker",))


def broker_back(now_s: float, style: Style) -> Notice:
    text = f"Alerts can reach you again since {style.time(now_s)}."
    return Notice("reefcast: the broker is back", text, "default", ("broker",))


def disk_failed(now_s: float, cause: str, style: Style) -> Notice:
    text = f"Since {style.time(now_s)}, {cause}. Alerts still reach you, and the broker holds the readings meanwhile."
    return Notice("reefcast: the shore's disk is full or failing", text, "high", ("disk",))


def disk_back(now_s: float, style: Style) -> Notice:
    text = f"Readings are being saved again since {style.time(now_s)}."
    return Notice("reefcast: the shore's disk works again", text, "default", ("disk",))


def archive_full(consequence: str, _style: Style) -> Notice:
    return Notice("reefcast: the archive has reached its size cap", consequence, "low")


def trial(now_s: float, style: Style) -> Notice:
    return Notice("reefcast: test", f"This is a test, sent {style.time(now_s)}. Alerts will arrive like this.", "high")
