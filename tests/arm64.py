"""Building arm64 systems on an x86 machine, with no binfmt_misc and no Docker."""

import lzma
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT, tool, unavailable

_CPU = (
    "processor\t: {}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\nCPU "
    "architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n"
)
_MODULES = (
    "virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk failover "
    "net_failover virtio_net"
)
RETIRED_MODULE = "reefcast/retired.py"
SYSTEM = (
    "base-files,base-passwd,bash,dash,coreutils,util-linux,mount,libc-bin,grep,sed,systemd,systemd-sysv,udev,kmod,"
    "busybox-static,python3,libstdc++6,linux-image-cloud-arm64"
)


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def need_root():
    if os.geteuid():
        unavailable("building a system image needs root")


def debian(folder, packages, architecture="arm64", suite="bookworm"):
    mirrors = run(
        tool("apt-get"), "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Codename: bookworm"
    ).split()
    options = ["--mode=chrootless", "--variant=extract", f"--arch={architecture}", f"--include={packages}"]
    run(tool("mmdebstrap"), *options, suite, folder, *sorted(mirrors)[:1])
    for name in ("bin", "sbin", "lib"):  # from Trixie on, packages unpack only into /usr
        if not (folder / name).exists():
            (folder / name).symlink_to(f"usr/{name}")
    return folder


def source_copy(folder):
    """Building a wheel litters its source, and several tests build at once."""
    return shutil.copytree(
        ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "wheels", "*.egg-info", "__pycache__")
    )


def build_wheels(folder):
    """In a checkout that once built an earlier release."""
    source = source_copy(folder / "source")
    leftover = source / "build/lib" / RETIRED_MODULE
    leftover.parent.mkdir(parents=True)
    leftover.touch()
    run("sh", source / "deploy/build_wheels.sh", folder / "wheels", env=os.environ | {"PYTHON": sys.executable})


def cpuinfo(path):
    """onnxruntime dies under user-mode QEMU if it sees the host's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(map(_CPU.format, range(os.cpu_count()))))
    return path


def user_mode_root(folder, wheels):
    root = debian(folder, "python3,libstdc++6")
    platforms = [
        "--platform=manylinux_2_28_aarch64",
        "--platform=manylinux2014_aarch64",
        "--python-version=3.11",
        "--only-binary=:all:",
    ]
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "-f",
        wheels,
        "--target",
        root / "usr/lib/python3/dist-packages",
        *platforms,
        "reefcast",
    )
    cpuinfo(root / "proc/cpuinfo")
    # QEMU would prefer it to the host's, which has the pseudo-terminals. Only a build by root has one.
    shutil.rmtree(root / "dev", ignore_errors=True)
    return root


def emulated_python(script, root, *qemu):
    """Write a `script` that starts the Python of a `user_mode_root` under `qemu`, the emulator and its options.

    `-0` makes the script the guest's `sys.executable`, so that its children are emulated too. Do not use proot for
    that: version 5.1 tracks the heap's end for each thread apart, so QEMU gets dirty memory from calloc, and crashes.
    """
    emulator = shlex.join(map(str, [*qemu, "-cpu", "cortex-a53", "-L", root, "-E", f"PYTHONHOME={root}/usr"]))
    python = shlex.quote(str(root / "usr/bin/python3.11"))
    script.write_text(f'#!/bin/sh\nexec {emulator} -0 "$0" {python} "$@"\n')
    script.chmod(0o755)
    return script


def bootable(root, script):
    """Give the system a network and a service that runs `script`. Returns the disk, the kernel and the initramfs."""
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / f"etc/{name}")
    (root / "etc/machine-id").write_text("0123456789abcdef0123456789abcdef\n")
    (root / "test.sh").write_text(f"busybox ifconfig eth0 10.0.2.15 netmask 255.255.255.0 up\n{script}")
    wants = root / "etc/systemd/system/multi-user.target.wants"
    wants.mkdir(parents=True, exist_ok=True)
    (wants.parent / "test.service").write_text("[Service]\nExecStart=/bin/dash /test.sh\n")
    (wants / "test.service").symlink_to("../test.service")

    initramfs = root.with_name("initramfs")
    for name in ("dev", "new"):
        (initramfs / name).mkdir(parents=True)
    shutil.copy(root / "bin/busybox", initramfs)
    for module in root.glob("lib/modules/**/*.ko*"):
        name = module.name.partition(".")[0]
        if name in _MODULES.split():
            data = module.read_bytes()
            (initramfs / f"{name}.ko").write_bytes(lzma.decompress(data) if module.suffix == ".xz" else data)
    (initramfs / "init").write_text(
        f"#!/busybox sh\nfor m in {_MODULES}; do /busybox insmod /$m.ko; done\n/busybox mount -t devtmpfs dev /dev\n"
        "/busybox mount -t ext4 /dev/vda /new\nexec /busybox switch_root /new /lib/systemd/systemd\n"
    )
    (initramfs / "init").chmod(0o755)
    run("sh", "-c", f"find . | {tool('cpio')} -o -H newc --quiet > ../initramfs.cpio", cwd=initramfs)
    run(tool("mke2fs"), "-q", "-t", "ext4", "-d", root, root.with_name("disk.img"), "1200M")
    return root.with_name("disk.img"), next(root.glob("boot/vmlinuz-*")), root.with_name("initramfs.cpio")


def machine(disk, kernel, initramfs, console, serial_port, broker_port, utc_s):
    """The guest's only network is one address, which QEMU joins to the broker on the host's loopback."""
    boot = (
        f"console=ttyAMA0 rw quiet panic=-1 net.ifnames=0 systemd.journald.forward_to_console=1 "
        f"systemd.clock-usec={utc_s}000000"
    )
    to_broker = f"{tool('socat')} - TCP:127.0.0.1:{broker_port}"
    return [
        tool("qemu-system-aarch64"), "-M", "virt", "-cpu", "cortex-a53", "-accel", "tcg", "-smp", "1", "-m", "512",
        "-display", "none", "-monitor", "none", "-no-reboot", "-serial", f"file:{console}",
        "-kernel", kernel, "-initrd", initramfs, "-append", f"{boot} systemd.mask=serial-getty@ttyAMA0.service",
        "-drive", f"file={disk},format=raw,if=virtio",
        "-chardev", f"serial,id=sonde,path={Path(serial_port).resolve()}", "-device", "pci-serial,chardev=sonde",
        "-netdev", f"user,id=n,restrict=on,guestfwd=tcp:10.0.2.100:1883-cmd:{to_broker}",
        "-device", "virtio-net-pci,netdev=n,romfile=",
    ]  # fmt: skip
