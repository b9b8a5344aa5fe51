"""Some brokers hang up on a message over a limit that they never state. It must not hold back the others.

A bad network hangs up too. So a message is only suspected if it is larger than any that was taken, and large ones rest
only after several connections in a row have ended that way.
"""

import math

_ALWAYS_FITS_BYTES = 1000
_ALERT_SET_BYTES = 4000  # more than one usually is, so that a single drop never puts an alarm last
_DROPS_BEFORE_REST = 4
_REST_S = 600


class SizeLimit:
    """Times are monotonic."""

    def __init__(self) -> None:
        self.problem: str | None = None
        self._taken_bytes = _ALWAYS_FITS_BYTES
        self._drops = 0
        self._resting_until_s = -math.inf

    @property
    def safe_bytes(self) -> float:
        """Larger messages go last, one at a time, the smallest first."""
        if self._drops == 0:
            return math.inf
        return max(self._taken_bytes, _ALERT_SET_BYTES) if self._drops == 1 else self._taken_bytes

    def is_large(self, size_bytes: int) -> bool:
        return size_bytes > self._taken_bytes

    def is_resting(self, now_s: float) -> bool:
        return now_s < self._resting_until_s

    def end_rest(self) -> None:
        self._resting_until_s = -math.inf

    def note_taken(self, size_bytes: int) -> None:
        if self.is_large(size_bytes):
            self._taken_bytes = size_bytes
            self._drops = min(self._drops, 2)  # still careful, but no longer near a rest
            self.problem = None

    def note_drop(self, unanswered_bytes: int, now_s: float) -> None:
        """With the size of the largest message that was in flight."""
        if not self.is_large(unanswered_bytes):
            return
        self._drops += 1
        if self._drops >= _DROPS_BEFORE_REST:
            self.rest(
                f"the broker keeps hanging up on a message of {unanswered_bytes} bytes; raise its size limit", now_s
            )

    def rest(self, problem: str, now_s: float) -> None:
        """Hold back, for a while, all that `is_large`."""
        self._drops = _DROPS_BEFORE_REST
        self._resting_until_s = now_s + _REST_S
        self.problem = problem

    def note_nothing_larger_waits(self) -> None:
        self._drops = 0
        self.problem = None
