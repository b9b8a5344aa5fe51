"""The notices that wait for one service. They live in memory, so that a full disk cannot hold one up."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from reefcast_shore.notices.notice import Notice, Priority

_MAX_NOTICES = 10_000


@dataclass
class Waiting:
    number: int
    notice: Notice
    failures: int = 0
    rejected: bool = False  # the service took exception to this very notice
    due_s: float = 0  # on the monotonic clock

    @property
    def rank(self) -> tuple[int, int]:
        return get_args(Priority).index(self.notice.priority), self.number


class Outbox:
    def __init__(self) -> None:
        self._waiting: dict[int, Waiting] = {}
        self._last_number = 0
        self._lock = threading.Lock()
        self.changes = 0
        self.urgent_added = threading.Event()

    def restore(self, saved: Mapping[int, Notice]) -> None:
        """Before it is first used."""
        self._waiting = {number: Waiting(number, notice) for number, notice in saved.items()}
        self._last_number = max(saved, default=0)

    def add(self, notice: Notice) -> None:
        with self._lock:
            if notice.priority != "default":
                self._drop_endings_of(notice)
            self._last_number = max(self._last_number + 1, time.time_ns())
            self._waiting[self._last_number] = Waiting(self._last_number, notice)
            if len(self._waiting) > _MAX_NOTICES:
                least = max(self._waiting.values(), key=lambda each: (each.rank[0], -each.number))
                del self._waiting[least.number]
            self.changes += 1
        if notice.priority == "urgent":
            self.urgent_added.set()

    def _drop_endings_of(self, relapse: Notice) -> None:
        """The relapse will overtake them, and "ended" must not be the last word."""
        subjects = set(relapse.subjects)
        for each in list(self._waiting.values()):
            if each.notice.priority == "default" and not subjects.isdisjoint(each.notice.subjects):
                del self._waiting[each.number]

    def cancel(self, subject: str) -> None:
        with self._lock:
            for each in [each for each in self._waiting.values() if subject in each.notice.subjects]:
                del self._waiting[each.number]
                self.changes += 1

    def next_due(self, is_night: bool) -> Waiting | None:
        """The most urgent, and then the oldest. An ending waits for its own raising, and a reminder for the day."""
        with self._lock:
            ranked = sorted(self._waiting.values(), key=lambda each: each.rank)
        unsent: set[str] = set()
        for each in ranked:
            waits = each.notice.priority == "default" and not unsent.isdisjoint(each.notice.subjects)
            waits |= (
                each.notice.priority == "low" and is_night and not each.failures
            )  # only a success shows that the service is back
            if each.due_s <= time.monotonic() and not waits:
                return each
            if not each.rejected:
                unsent.update(each.notice.subjects)
        return None

    def remove(self, sent: Waiting) -> None:
        with self._lock:
            self._waiting.pop(sent.number, None)
            self.changes += 1

    def snapshot(self) -> dict[int, Notice]:
        with self._lock:
            return {number: each.notice for number, each in self._waiting.items()}
