"""`reefcast send`."""

import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from reefcast.broker import BrokerError
from reefcast.daemon.visits import check_hours
from reefcast.downlink.protocol import FRESH_S, MAX_WAITING, Action, Answer, Command, Signed, sha256_of
from reefcast.downlink.signatures import load_private_key, sign
from reefcast.errors import UserError
from reefcast.messages import BUOY_NAME
from reefcast_shore.send.content import configuration_for, model_for
from reefcast_shore.send.line import Line, command_in
from reefcast_shore.settings import load_watch_config

_CHALLENGE_PATIENCE_S = 10
_OFFLINE_PATIENCE_S = 30.0
_BUSY_PATIENCE_S = 600.0  # the buoy is online, or is trying a configuration, and says nothing
_MAX_COUNTER_LEAD_MS = 10 * 365 * 86_400_000
_PROGRESS_STEPS = 10
_TRIES = 3  # where another sender's command overtakes this one


def _action_of(arguments: Namespace) -> Action:
    action, what = arguments.action, arguments.what
    if action == "service" and what in ("start", "end"):
        check_hours(arguments.hours)
        return "service start" if what == "start" else "service end"
    if action != "service" and (what is None) == (action == "rollback"):
        return action  # type: ignore[no-any-return]
    raise UserError(
        "after the buoy's name, give `model FILE`, `rollback`, `config FILE`, `service start` or `service end`"
    )


def _content_of(action: Action, arguments: Namespace, line: Line) -> bytes:
    if action == "model":
        return model_for(Path(arguments.what), line.standing.platform)
    return configuration_for(Path(arguments.what), arguments.buoy) if action == "config" else b""


def _next_counter(line: Line) -> int:
    """From the clock, so that two laptops seldom choose the same; but past any that was used, whatever the clock says.

    What the broker says is not signed, so a count that would use up all the rest is not believed.
    """
    now_ms = int(1000 * time.time())
    used = [line.standing.counter, *(command.counter for command in filter(None, map(command_in, line.listed)))]
    return 1 + max(count for count in [now_ms, *used] if count < now_ms + _MAX_COUNTER_LEAD_MS)


def _clear_finished(line: Line, buoy: str) -> None:
    """Those of earlier senders that did not stay for the answer."""
    finished = []
    for signed in line.listed:
        answer = line.answer_to(signed)
        command = command_in(signed)
        if answer and answer.is_final:
            print(f"An earlier `{command.action if command else 'command'}`: {_said(answer, buoy)}")
            finished.append(signed)
    if finished:
        line.remove(finished)


def _fresh_challenge(line: Line) -> str:
    """Any list makes a buoy that is online answer, with a new challenge."""
    asked_s = time.monotonic()
    if line.is_online:
        line.put_list(line.listed)
        line.wait_for(lambda: line.heard_s > asked_s, _CHALLENGE_PATIENCE_S)
    return line.standing.challenge


def _already_waiting(line: Line, command: Command, key: Ed25519PrivateKey) -> Signed | None:
    """The same file, sent last with the same key: sending it again follows that transfer."""
    last = command_in(line.listed[-1]) if line.listed else None
    again = sign(replace(command, counter=last.counter), key) if last and command.size_bytes else None
    return again if again in line.listed else None


def _post(line: Line, signed: Signed, content: bytes) -> None:
    """The pieces go first, so that the buoy never finds one missing."""
    if len(line.listed) >= MAX_WAITING:
        raise UserError(f"{MAX_WAITING} commands are waiting for this buoy already; send this once it has taken them")
    try:
        line.put_pieces(signed.command(), content)
    except KeyboardInterrupt:
        line.put_pieces(signed.command(), b"")
        raise
    line.put_list([*line.listed, signed])


def _said(answer: Answer, buoy: str) -> str:
    return f"{buoy} refused it: {answer.text}" if answer.stage == "refused" else f"{buoy}: {answer.text}"


def _progress(answer: Answer, command: Command) -> str:
    if answer.stage == "receiving":
        percent = _PROGRESS_STEPS * answer.received_bytes // max(command.size_bytes, 1) * 100 // _PROGRESS_STEPS
        return "; ".join(filter(None, [f"received {percent} %", answer.text]))
    return answer.text or "accepted"


def _follow(line: Line, signed: Signed) -> Answer | None:
    """Prints the buoy's progress. Returns its last answer, once that is final or the buoy has fallen silent."""
    command = signed.command()
    began_s = time.monotonic()
    answer = None
    shown = ""
    while True:
        answer = line.answer_to(signed) or answer
        if answer and answer.is_final:
            return answer
        if signed not in line.listed:  # another sender wrote the list at the same moment
            line.put_list([*line.listed, signed])
        if answer and (progress := _progress(answer, command)) != shown:
            print(f"{command.buoy}: {progress}", flush=True)
            shown = progress
        is_busy = line.is_online or (answer and answer.stage == "trying")
        if time.monotonic() - max(began_s, line.heard_s) > (_BUSY_PATIENCE_S if is_busy else _OFFLINE_PATIENCE_S):
            return answer
        line.wait()


def _report_silence(answer: Answer | None, command: Command) -> None:
    if command.action == "service start":
        raise UserError(
            f"{command.buoy} has not answered, so do not count on a visit. It starts one only if it connects within "
            f"{FRESH_S // 60} minutes, which `watch` would announce; after that, send it again"
        )
    if answer and answer.stage == "trying" and command.action == "config":
        raise UserError(
            f"{command.buoy} has not been heard here since it began to try the configuration. If that names another "
            "broker, look for it there; otherwise check its power and its link"
        )
    print(
        f"{command.buoy} is not answering. The command waits on the broker, and is carried out when the buoy next "
        "connects. Its page will show the result, and so will the next `send`."
    )


def _send(line: Line, action: Action, arguments: Namespace) -> None:
    key = load_private_key(arguments.key)
    content = _content_of(action, arguments, line)
    _clear_finished(line, arguments.buoy)
    for _ in range(_TRIES):
        answer = _deliver(line, _command_for(line, action, content, arguments), content, key)
        if answer is None or answer.cause != "replayed":
            break
        print("Another sender's command overtook this one.", flush=True)
    if answer and answer.stage == "refused":
        raise UserError(_said(answer, arguments.buoy))
    if answer:
        print(_said(answer, arguments.buoy))


def _command_for(line: Line, action: Action, content: bytes, arguments: Namespace) -> Command:
    is_visit = action == "service start"
    return Command(
        challenge=_fresh_challenge(line) if is_visit else "",
        sent_s=round(time.time()) if is_visit else 0,
        visit_hours=arguments.hours if is_visit else 0,
        buoy=arguments.buoy,
        installation=line.standing.installation,
        counter=_next_counter(line),
        action=action,
        sha256=sha256_of(content),
        size_bytes=len(content),
    )


def _deliver(line: Line, command: Command, content: bytes, key: Ed25519PrivateKey) -> Answer | None:
    """Returns the buoy's final answer; or None, if the command waits for it."""
    if signed := _already_waiting(line, command, key):
        print("This file is on the broker already.", flush=True)
    else:
        signed = sign(command, key)
        _post(line, signed, content)
        size = f", with {len(content):,} bytes" if content else ""
        print(f"The broker has the command{size}. It stays there if you press Ctrl-C.", flush=True)
    answer = _follow(line, signed)
    if answer is None or not answer.is_final:
        _report_silence(answer, command)
        return None
    line.remove([signed])
    return answer


def main(arguments: Namespace) -> None:
    if not BUOY_NAME.fullmatch(arguments.buoy):
        raise UserError(f"{arguments.buoy!r} is not a buoy's name; use the `buoy` of its configuration")
    action = _action_of(arguments)
    settings = load_watch_config(arguments.config).mqtt
    try:
        with closing(Line(settings, arguments.buoy)) as line:
            _send(line, action, arguments)
    except BrokerError as error:
        raise UserError(f"{error}. Then send it again; a transfer goes on from where it was") from error
