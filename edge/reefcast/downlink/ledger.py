"""What the buoy must remember of commands. It is a file of its own, since a rescued database may have lost rows."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from reefcast.core.reading import new_id
from reefcast.downlink.protocol import MAX_WAITING, Answer, Command
from reefcast.durable import replacing

_KEPT_ANSWERS = 4 * MAX_WAITING


class Job(Struct):
    """A command that was taken and is not finished."""

    id: str
    command: Command
    # Set just before the step that must not be repeated after a power cut: for a model, the site bundle's checksum.
    begun_from: str | None = None


class SentConfig(Struct, frozen=True):
    sha256: str
    local_sha256: str  # of the local file that it overrides. Once that changes, it does so no longer


class Ledger(Struct):
    board_serial: str = ""
    installation: str = field(default_factory=new_id)
    counter: int = 0
    jobs: list[Job] = []  # oldest first
    answers: list[Answer] = []  # the final ones, oldest first
    refusals: dict[str, int] = {}  # by kind
    config: SentConfig | None = None
    config_note: str | None = None  # why the last one that was sent is not in force

    def answer_to(self, command_id: str) -> Answer | None:
        if any(job.id == command_id for job in self.jobs):
            return Answer(command_id, "waiting")
        return next((answer for answer in self.answers if answer.id == command_id), None)

    def close(self, answer: Answer) -> None:
        self.jobs = [job for job in self.jobs if job.id != answer.id]
        self.answers = [*self.answers, answer][-_KEPT_ANSWERS:]

    def count_refusal(self, kind: str) -> None:
        self.refusals[kind] = self.refusals.get(kind, 0) + 1


def downlink_folder(state_folder: Path) -> Path:
    return state_folder / "downlink"


def _path(state_folder: Path) -> Path:
    return downlink_folder(state_folder) / "ledger.json"


def read_ledger(state_folder: Path) -> Ledger:
    """Without one, or with a garbled one, this is a new installation, for which no earlier command was signed."""
    with suppress(FileNotFoundError, ValueError):
        return msgspec.json.decode(_path(state_folder).read_bytes(), type=Ledger)
    return Ledger()


class LedgerFile:
    """For any thread. `current` is replaced and never changed in place."""

    def __init__(self, state_folder: Path, on_change: Callable[[], None]) -> None:
        self.current = read_ledger(state_folder)
        self._path = _path(state_folder)
        self._on_change = on_change
        self._lock = threading.Lock()
        self._is_closed = False

    def close(self) -> None:
        """So that a thread that outlives its daemon cannot overwrite what the next one records."""
        with self._lock:
            self._is_closed = True

    @contextmanager
    def changing(self) -> Iterator[Ledger]:
        """The change holds only once it is on the disk."""
        with self._lock:
            if self._is_closed:
                raise InterruptedError("the daemon is stopping")
            ledger = copy.deepcopy(self.current)
            yield ledger
            if ledger == self.current and self._path.exists():
                return
            self._path.parent.mkdir(exist_ok=True)
            with replacing(self._path) as draft:
                draft.write_bytes(msgspec.json.encode(ledger))
            self.current = ledger
        self._on_change()
