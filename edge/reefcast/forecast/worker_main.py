"""The worker process: a JSON request on each line of standard input, a reply on each of standard output."""

import signal
import sys
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from reefcast.core.series import HISTORY_HOURS
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.errors import UserError
from reefcast.forecast.exchange import Reply, Request
from reefcast.forecast.likeness import unlike_training
from reefcast.forecast.model import Model


@lru_cache(maxsize=2)
def _load(path: Path, _version: tuple[int, int]) -> Model:
    model = Model(path, optimized=False)
    model.self_test()
    return model


def answer(request: Request) -> Reply:
    path = Path(request.path)
    past = np.frombuffer(request.past, np.float32).reshape(-1, VARIABLE_COUNT)
    model = _load(path, (path.stat().st_ino, path.stat().st_mtime_ns))
    prediction = model.predict(past[None], np.array([request.hour], float), request.position).one(0)
    if any(np.isinf(part).any() for part in prediction):
        raise UserError("its forecast is not finite")
    weather_start = model.weather_start if request.has_weather else None
    return Reply(
        label=model.manifest.label,
        warnings=list(unlike_training(model.manifest, past[-HISTORY_HOURS:]).values()),
        arrays=np.concatenate([prediction.curves(), model.error_scenarios], dtype=np.float32).tobytes(),
        extremes=prediction.extremes.astype(np.float32).tobytes(),
        weather_start=[part.astype(np.float32).tobytes() for part in weather_start or ()],
    )


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the daemon decides when this ends
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # and if it is killed, there is nobody to tell
    for line in requests:
        try:
            reply = answer(msgspec.json.decode(line, type=Request))
        except Exception as error:  # onnxruntime's errors share no narrower base
            reply = Reply(error=str(error)[:500])
        replies.write(msgspec.json.encode(reply) + b"\n")
        replies.flush()


if __name__ == "__main__":
    serve(sys.stdin.buffer, sys.stdout.buffer)
