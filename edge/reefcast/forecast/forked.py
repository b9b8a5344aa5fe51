"""A worker that begins as a copy of this process, and so need not load Python and numpy again."""

import os
import signal
import traceback


class ForkedWorker:
    """With as much of `subprocess.Popen` as `Worker` uses. Forking is safe only before a second thread starts."""

    def __init__(self) -> None:
        self.returncode: int | None = None
        requests, to_worker = os.pipe()
        from_worker, replies = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the daemon decides when this ends
            os.close(to_worker)  # so that the requests end when the daemon does
            os.close(from_worker)
            _serve_and_exit(requests, replies)
        os.close(requests)
        os.close(replies)
        self.stdin = os.fdopen(to_worker, "wb")
        self.stdout = os.fdopen(from_worker, "rb")

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def kill(self) -> None:
        if self.returncode is None:
            os.kill(self._pid, signal.SIGKILL)

    def _reap(self, options: int) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self._pid, options)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode


def _serve_and_exit(requests: int, replies: int) -> None:
    """It never returns into the daemon's code."""
    try:
        asked = os.fdopen(requests, "rb")
        if asked.peek(1):  # a wake that makes no forecast loads no runtime
            from reefcast.forecast.worker_main import serve

            serve(asked, os.fdopen(replies, "wb"))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
