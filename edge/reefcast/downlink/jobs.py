"""The thread that carries out the commands that take time, in their order."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from reefcast.broker import BrokerError
from reefcast.downlink.configuration import Setup, replacement_of, sent_config_path
from reefcast.downlink.ledger import Job, LedgerFile, downlink_folder
from reefcast.downlink.protocol import Answer, RefusedError, sha256_of
from reefcast.downlink.transfer import fetch
from reefcast.errors import UserError
from reefcast.forecast.installed import install, installed_label, rollback, site_bundle
from reefcast.store.queries import bytes_used, latest_window, open_read_only

log = logging.getLogger(__name__)
_FIRST_RETRY_S = 1.0
_LONGEST_RETRY_S = 120.0


class _StoppedError(Exception):
    pass


def _cause_of(error: Exception) -> str:
    if isinstance(error, RefusedError):
        return error.kind
    return "invalid" if isinstance(error, UserError) else "failed"


class JobRunner(threading.Thread):
    """It ends at a configuration that is fit to try, which it leaves in `to_try`."""

    def __init__(self, setup: Setup, ledger: LedgerFile, on_progress: Callable[[], None]) -> None:
        super().__init__(name="jobs", daemon=True)
        self.progress: Answer | None = None  # of the job in hand
        self.to_try: Setup | None = None
        self.is_resting = False  # after the link failed, or the ledger could not be written
        self._setup = setup
        self._state_folder = setup.config.state_folder
        self._ledger = ledger
        self._on_progress = on_progress
        self._woken = threading.Event()
        self._stopping = False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def run(self) -> None:
        retry_s = _FIRST_RETRY_S
        while not (self._stopping or self.to_try):
            self._woken.clear()
            if not self._ledger.current.jobs:
                self._woken.wait()
                continue
            job = self._ledger.current.jobs[0]
            began_s = time.monotonic()
            self.is_resting = False
            try:
                self._carry_out(job)
                retry_s = _FIRST_RETRY_S
            except _StoppedError:
                return
            except (BrokerError, OSError) as error:
                received_bytes = self.progress.received_bytes if self.progress else 0
                self.progress = Answer(job.id, "receiving", f"paused: {error}", received_bytes)
                self._on_progress()
                self.is_resting = True
                retry_s = _FIRST_RETRY_S if time.monotonic() - began_s > _LONGEST_RETRY_S else retry_s
                self._woken.wait(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _report(self, progress: Answer) -> None:
        if self._stopping:
            raise _StoppedError
        self.progress = progress
        self._on_progress()

    def _carry_out(self, job: Job) -> None:
        try:
            if job.command.action == "config":
                self._prepare_trial(job)
                return
            answer = Answer(job.id, "done", self._change_model(job))
            kind = None
        except (_StoppedError, BrokerError, InterruptedError):
            raise
        except Exception as error:  # whatever it was, the commands behind it must get their turn
            answer = Answer(job.id, "refused", str(error).replace(str(self._content_path(job)), "the file"))
            kind = _cause_of(error)
        gc.collect()  # the transfer's connection, which is a cycle that holds its last pieces
        log.info("%s from the shore: %s: %s", job.command.action, answer.stage, answer.text)
        with self._ledger.changing() as ledger:
            ledger.close(answer)
            if kind:
                ledger.count_refusal(kind)
        if kind != "failed":  # or else sending it again goes on from here
            self._remove_content()

    def _content_path(self, job: Job) -> Path:
        if job.command.action == "config":
            return sent_config_path(self._state_folder, job.command.sha256)
        return downlink_folder(self._state_folder) / f"{job.command.sha256[:16]}.reef"

    def _remove_content(self, but: Path | None = None) -> None:
        sent = self._ledger.current.config
        kept = but, sent and sent_config_path(self._state_folder, sent.sha256)
        for path in downlink_folder(self._state_folder).iterdir():
            if path.suffix in (".reef", ".toml") and path not in kept:
                path.unlink()

    def _fetch(self, job: Job) -> Path:
        path = self._content_path(job)
        self._remove_content(but=path)
        mqtt = self._setup.config.mqtt
        fetch(job.command, path, mqtt, lambda size_bytes: self._report(Answer(job.id, "receiving", "", size_bytes)))
        return path

    def _begin(self, job: Job, begun_from: str) -> None:
        with self._ledger.changing() as ledger:
            next(each for each in ledger.jobs if each.id == job.id).begun_from = begun_from

    def _change_model(self, job: Job) -> str:
        """Once only, even if the power was cut between the change and its answer."""
        folder = self._state_folder
        installed = ""
        with suppress(FileNotFoundError):
            installed = sha256_of(site_bundle(folder).read_bytes())
        if job.command.action == "rollback":
            if job.begun_from in (None, installed):
                self._begin(job, installed)
                rollback(folder)
            return f"rolled back to {installed_label(folder)}"
        warnings: tuple[str, ...] = ()
        if installed != job.command.sha256:
            path = self._fetch(job)
            self._report(Answer(job.id, "trying", "checking the model", job.command.size_bytes))
            warnings = install(folder, path, latest_window(folder), self._setup.config.position)
        return ". Warning: ".join([f"installed {installed_label(folder)}", *warnings])

    def _prepare_trial(self, job: Job) -> None:
        if job.begun_from is not None:
            raise RefusedError("undone", "the buoy restarted while trying it, and went back to the one before")
        candidate = replacement_of(self._setup, self._fetch(job))
        with open_read_only(self._state_folder) as database:
            used_mb = bytes_used(database) >> 20
        if candidate.config.store_mb <= used_mb < self._setup.config.store_mb:
            raise UserError(f"`store_mb` would drop readings for good; keep it above the {used_mb} MB that are stored")
        self._begin(job, self._setup.sha256)
        self.to_try = candidate
        self._report(Answer(job.id, "trying", "restarting with it", job.command.size_bytes))
