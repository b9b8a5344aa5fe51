#!/bin/sh
# Installs or upgrades reefcast on 64-bit Raspberry Pi OS, offline, from the folder that `make wheels` builds.
# Safe to run again. It never changes /var/lib/reefcast or an existing configuration.
#   sudo sh install.sh          a buoy
#   sudo sh install.sh watch    the machine ashore
set -eu
umask 022
here=$(cd "$(dirname "$0")" && pwd)
role=${1:-buoy}
config=/etc/reefcast/reefcast.toml

fail() { echo "install.sh: $*" >&2; exit 1; }

# A 32-bit system can run a 64-bit kernel, so uname cannot tell.
[ "$(getconf LONG_BIT)" = 64 ] || fail "this is a 32-bit system. Write the 64-bit Raspberry Pi OS to the card and start again"
[ "$(uname -m)" = aarch64 ] || fail "this folder is for 64-bit ARM. On other machines, follow docs/phone-alerts.md"
case $role in buoy | watch) ;; *) fail "give no argument for a buoy, or 'watch' for the machine ashore" ;; esac
[ "$(id -u)" = 0 ] || fail "run this with sudo"
set -- "$here"/pip-*.whl
[ -f "$1" ] || fail "there are no wheels beside this script. Run 'make wheels' on a laptop and copy the whole folder"
pip="$1/pip"

# The new release is built and tried beside the running one, and takes over in one rename.
mkdir -p /opt/reefcast /etc/reefcast
release=$(mktemp -d /opt/reefcast/release.XXXXXX)
chmod 755 "$release"
python3 -m venv --without-pip "$release"
"$release/bin/python" "$pip" install --quiet --no-index --no-compile --find-links "$here" reefcast ||
    fail "the wheels do not fit this system. It needs Raspberry Pi OS Bookworm or Trixie"
# These imports also compile just the modules that the service will load.
"$release/bin/python" -c 'import reefcast.cli, reefcast.commands.run, reefcast_shore.command' ||
    fail "the new release does not start, so nothing was changed"
"$release/bin/python" -c 'import reefcast.forecast.worker_main' ||
    echo "install.sh: onnxruntime does not run on this board, so forecasts will be the naive ones" >&2
if [ "$role" = watch ] || [ -e /etc/systemd/system/reefcast-watch.service ]; then
    "$release/bin/python" -c 'import apprise; apprise.Apprise("json://localhost")' ||
        fail "Apprise does not start, so nothing was changed"
fi
sync
ln -sfn "$release" /opt/reefcast/next
mv -T /opt/reefcast/next /opt/reefcast/current
mkdir -p /usr/local/bin /etc/sysusers.d /etc/systemd/system.conf.d /etc/systemd/journald.conf.d
ln -sf /opt/reefcast/current/bin/reefcast /usr/local/bin/reefcast

printf 'g plugdev -\nu reefcast - "reefcast" /var/lib/reefcast\n' > /etc/sysusers.d/reefcast.conf
systemd-sysusers /etc/sysusers.d/reefcast.conf
printf '[Manager]\nRuntimeWatchdogSec=14\n' > /etc/systemd/system.conf.d/reefcast.conf
# Trixie keeps the journal in RAM, where a watchdog reset erases its own evidence. This name sorts after that setting's.
mkdir -p /var/log/journal
printf '[Journal]\nStorage=persistent\nSyncIntervalSec=10s\nSystemMaxUse=50M\nRuntimeMaxUse=16M\n' \
    > /etc/systemd/journald.conf.d/reefcast.conf

free_ports() {
    mkdir -p /etc/udev/rules.d
    cp "$here/78-reefcast.rules" /etc/udev/rules.d/
    sed -n "s|^[[:space:]]*port *= *[\"']/dev/\([A-Za-z0-9_./:+-]*\)[\"'].*|\1|p" "$config" | while read -r port; do
        for key in KERNEL SYMLINK; do
            echo "SUBSYSTEM==\"tty\", $key==\"$port\", ENV{ID_MM_PORT_IGNORE}=\"1\"" >> /etc/udev/rules.d/78-reefcast.rules
        done
        case $port in serial[01] | ttyAMA* | ttyS*)
            device=$(basename "$(readlink -f "/dev/$port")")
            systemctl mask --quiet --now "serial-getty@$device.service"
            alias=$device
            [ "$(readlink -f /dev/serial0)" != "/dev/$device" ] || alias=serial0
            if grep -qsE "console=($alias|$device)\b" /boot/firmware/cmdline.txt; then
                sed -i.before-reefcast -E "s/console=($alias|$device)\b[^ ]* ?//g" /boot/firmware/cmdline.txt
                echo "The serial console is now off $port. Reboot for that to take effect."
            fi
            ;;
        esac
    done
    udevadm control --reload
}

if [ "$role" = watch ]; then
    unit=reefcast-watch.service
    [ -e /etc/reefcast/watch.toml ] || install -m 640 -g reefcast "$here/watch.toml" /etc/reefcast/
else
    unit=reefcast.service
    [ -e "$config" ] || /usr/local/bin/reefcast init --config "$config"
    free_ports
fi
cp "$here/$unit" /etc/systemd/system/
# A buoy and a shore on one Pi share the release, so both need its units.
for installed in reefcast.service reefcast-watch.service; do
    [ ! -e "/etc/systemd/system/$installed" ] || cp "$here/$installed" /etc/systemd/system/
done
systemctl daemon-reexec  # reads the watchdog setting too
systemctl restart systemd-journald
journalctl --flush
systemctl enable --quiet "$unit"
systemctl restart "$unit" || echo "install.sh: $unit did not start; 'journalctl -u $unit' says why" >&2
systemctl try-restart reefcast-watch.service 2>/dev/null || true
[ "$role" = buoy ] || systemctl try-restart reefcast.service 2>/dev/null || true
for old in /opt/reefcast/release.*; do
    [ "$old" = "$release" ] || rm -rf "$old"
done
sync
echo "Installed $unit."
