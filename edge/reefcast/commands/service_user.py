"""Taking on the rights of the installed service, so that `sudo reefcast probe` passes only where it would."""

import grp
import os
import pwd
import stat
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

# As in deploy/reefcast.service; a test keeps the two alike.
USER = "reefcast"
GROUPS = ("dialout", "plugdev")
DEVICE_CLASSES = "tty?*"


def become_service_user() -> bool:
    """For good. Returns whether it did: that takes root, and an installed service."""
    try:
        user = pwd.getpwnam(USER)
    except KeyError:
        return False
    if os.geteuid():
        return False
    groups = [group.gr_gid for group in grp.getgrall() if group.gr_name in GROUPS]
    os.setgroups([*groups, *os.getgrouplist(USER, user.pw_gid)])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    return True


def barred_by_unit(port: str) -> str | None:
    """Why the unit's sandbox would keep the service from a port that its user may open."""
    if port.startswith(("/home/", "/root/", "/tmp/")):
        return f"the service cannot see {port}; name the port by its path in /dev"
    with suppress(OSError):
        status = Path(port).stat()
        listing = Path("/proc/devices").read_text().partition("Block devices")[0].splitlines()[1:]
        classes = [line.split()[1] for line in listing if line and int(line.split()[0]) == os.major(status.st_rdev)]
        if stat.S_ISCHR(status.st_mode) and classes and not any(fnmatch(name, DEVICE_CLASSES) for name in classes):
            remedy = f"add `DeviceAllow=char-{classes[0]} rw` with `systemctl edit reefcast`"
            return f"the service may not open {port}; {remedy}"
    return None
