"""Native code runs in a child process, so that its crash or hang costs one forecast and its memory is given back."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.forecast.astronomy import Position
from reefcast.forecast.exchange import Reply, Request
from reefcast.forecast.forked import ForkedWorker
from reefcast.forecast.prediction import NO_EXTREMES, ModelResult, Prediction, WeatherStart
from reefcast.forecast.weather_part import EVIDENCE_SHAPE, MOMENTS_SHAPE

TIMEOUT_S = 120.0
_IDLE_S = 5
Process = subprocess.Popen[bytes] | ForkedWorker


class ModelError(Exception):
    """A model gave no forecast."""


def result_in(reply: Reply) -> ModelResult:
    arrays = np.frombuffer(reply.arrays, np.float32).reshape(-1, HORIZON_HOURS, VARIABLE_COUNT)
    value, below, above = arrays[:3]
    extremes = np.frombuffer(reply.extremes, np.float32).reshape(NO_EXTREMES.shape)
    result = ModelResult(reply.label, Prediction(value, below, above, extremes), arrays[3:], tuple(reply.warnings))
    if not reply.weather_start:
        return result
    moments, evidence = (np.frombuffer(part, np.float32) for part in reply.weather_start)
    start = WeatherStart(moments.reshape(MOMENTS_SHAPE), evidence.reshape(EVIDENCE_SHAPE))
    return result._replace(weather_start=start)


class Worker:
    def __init__(self, first: ForkedWorker | None = None) -> None:
        """`first` waits for the first question. Any other process is started when it is needed."""
        self._process: Process | None = first
        self._used_at = float("inf")

    def ask(
        self, path: Path, past: Array, hour: int | None, position: Position | None, has_weather: bool = False
    ) -> ModelResult:
        """Forecast from the `past` (hour, variable). The first use of a bundle checks it and runs its self-test."""
        request = msgspec.json.encode(
            Request(str(path), past.astype(np.float32).tobytes(), hour, position, has_weather)
        )
        self._used_at = float("inf")
        try:
            if self._process is None or self._process.poll() is not None:
                self.close()
                command = [sys.executable, "-P", "-m", "reefcast.forecast.worker_main"]
                self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            reply = self._exchange(self._process, request)
        except OSError as error:
            raise ModelError(f"its runtime cannot start ({error})") from error
        finally:
            self._used_at = time.monotonic()
        if reply.error:
            raise ModelError(reply.error)
        return result_in(reply)

    def _exchange(self, process: Process, request: bytes) -> Reply:
        assert process.stdin and process.stdout
        timer = threading.Timer(TIMEOUT_S, process.kill)
        timer.daemon = True
        timer.start()
        try:
            process.stdin.write(request + b"\n")
            process.stdin.flush()
            return msgspec.json.decode(process.stdout.readline(), type=Reply)
        except (BrokenPipeError, msgspec.DecodeError):
            hung = timer.finished.wait(0.1)
            self.close()
            raise ModelError(
                "its runtime hung" if hung else f"its runtime crashed (status {process.returncode})"
            ) from None
        finally:
            timer.cancel()

    def release_if_idle(self) -> None:
        if self._process and time.monotonic() - self._used_at > _IDLE_S:
            self.close()

    def kill(self) -> None:
        """Safe from any thread: a question that is under way fails."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process = self._process
        self._process = None
        if process:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):  # a request may be left half written
                    pipe.close()
