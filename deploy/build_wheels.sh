#!/bin/sh
# Builds a folder that installs reefcast on a Pi with no network: sh deploy/build_wheels.sh FOLDER
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
mkdir -p "$1"
rm -f "$1"/*.whl
rm -rf "$root/build/lib"  # or else setuptools packs what an earlier release left there
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$1" "$root"
for version in 3.11 3.13; do  # Bookworm and Trixie
    # With only the newer tag, pip silently takes old releases of some packages.
    "$python" -m pip download --quiet --dest "$1" --constraint "$root/constraints.txt" --only-binary=:all: \
        --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        "$1"/reefcast-*.whl pip
done
for file in install.sh reefcast.service reefcast-watch.service 78-reefcast.rules watch.toml Caddyfile mosquitto; do
    cp -R "$root/deploy/$file" "$1"
done
echo "Copy $1 to the Pi, and there run: sudo sh install.sh"
