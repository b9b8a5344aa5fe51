PYTHON ?= python$(shell cat .python-version)
VENV := .venv/$(notdir $(PYTHON)).made
BIN := .venv/bin
STATIONS ?= ../shared/data/stations
TOOLS := mosquitto mosquitto-clients chromium
ARM_TOOLS := buildah cpio e2fsprogs git mmdebstrap qemu-system-arm qemu-user-static socat systemd
export ORT_DISABLE_TELEMETRY := 1
export OPENBLAS_NUM_THREADS := 1
# Or else each of the tests' many processes compiles the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-train lint test test-quick soak general bench accuracy alerts wheels
.PRECIOUS: .venv/%.installed

demo: .venv/demo.installed
	$(BIN)/reefcast demo

demo-train: .venv/demo.installed .venv/train.installed
	mkdir -p build
	$(BIN)/python -m reefcast_trainer.synthetic build/synthetic.csv
	$(BIN)/reefcast train build/synthetic.csv --weather build/synthetic.weather.csv --position=37.2,-76.4 --out build/synthetic.reef
	$(BIN)/reefcast demo --model build/synthetic.reef

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run .ci/packages .ci/programs deploy/*.sh
	sh .ci/programs
	test ! -d .venv/conda || .venv/conda/bin/biome ci --error-on-warnings

test: lint
	sh .ci/packages $(TOOLS) $(ARM_TOOLS) influxdb
	$(BIN)/pytest -n 3 --dist loadgroup -m "not trixie"

test-quick: .venv/test.installed
	sh .ci/packages $(TOOLS)
	sh .ci/programs
	$(BIN)/pytest -n 6 --dist loadgroup -m "not slow and not arm64"

soak: .venv/test.installed
	sh .ci/packages $(TOOLS) $(ARM_TOOLS)
	PYTHONPATH=tests $(BIN)/python tests/soak.py
	$(BIN)/pytest -m trixie

bench: .venv/test.installed
	sh .ci/packages $(TOOLS) $(ARM_TOOLS) gcc
	PYTHONPATH=tests $(BIN)/python benchmarks/speed.py $(STATIONS) docs/speed.md

general: .venv/train.installed
	$(BIN)/python -m reefcast_trainer.fit.general $(STATIONS)/.. models/general.reef

accuracy: .venv/test.installed
	$(BIN)/python benchmarks/accuracy.py $(STATIONS)

alerts: .venv/test.installed
	PYTHONPATH=tests $(BIN)/python benchmarks/alerts.py $(STATIONS)

wheels: $(VENV)
	PYTHON=$(BIN)/python sh deploy/build_wheels.sh wheels

$(VENV):
	@$(PYTHON) --version || { echo "Install $(PYTHON), with pyenv, uv or your system's packages." >&2; exit 1; }
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh .ci/packages $(notdir $(PYTHON))-venv
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/%.installed: pyproject.toml constraints.txt $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
