"""Ed25519 keys and signatures. The library costs 8 MB, so the daemon runs this module as a child process:

python -m reefcast.downlink.signatures PUBLIC_KEY_FILE < a `Signed`
"""

import sys
from contextlib import suppress
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from reefcast.downlink.protocol import MAX_KEY_FILE_BYTES, Command, Signed
from reefcast.errors import UserError

_PURPOSE = b"reefcast command 1\n"  # so that nothing else that the key may sign is a command
_UNUSABLE = ValueError, TypeError, UnsupportedAlgorithm


def new_key_files() -> tuple[bytes, bytes]:
    """The contents of a private key's file, and of its public half's, which is one line."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return private, public + b"\n"


def _read(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(MAX_KEY_FILE_BYTES)


def load_private_key(path: Path) -> Ed25519PrivateKey:
    with suppress(*_UNUSABLE):
        key = serialization.load_pem_private_key(_read(path).encode(), password=None)
        if isinstance(key, Ed25519PrivateKey):
            return key
    raise UserError(f"{path} is not a signing key; give the file that `reefcast key` wrote, and not its .pub")


def load_public_keys(path: Path) -> list[Ed25519PublicKey]:
    """One to a line. Other lines are passed over, so that a slip in the spare does not lock out the first."""
    keys = []
    for line in _read(path).splitlines():
        with suppress(*_UNUSABLE):
            key = serialization.load_ssh_public_key(line.strip().encode())
            if isinstance(key, Ed25519PublicKey):
                keys.append(key)
    if not keys:
        raise UserError(f"{path} holds no public key; copy in the .pub file that `reefcast key` wrote")
    return keys


def sign(command: Command, key: Ed25519PrivateKey) -> Signed:
    text = msgspec.json.encode(command)
    return Signed(text.decode(), key.sign(_PURPOSE + text))


def _check(signed: Signed, public_key_file: Path) -> None:
    for key in load_public_keys(public_key_file):
        with suppress(InvalidSignature):
            key.verify(signed.signature, _PURPOSE + signed.text.encode())
            return
    raise UserError(f"it was not signed by a key in {public_key_file}, or was changed on its way")


if __name__ == "__main__":
    try:
        _check(msgspec.json.decode(sys.stdin.buffer.read(), type=Signed), Path(sys.argv[1]))
    except (UserError, OSError) as error:
        sys.exit(str(error))
