PYTHON ?= python$(shell cat .python-version)
DATA ?= ../shared/data
BIN := .venv/bin
UATR := $(BIN)/edge-uatr

# Debian's packages and the two environments are installed side by side, and the linters run beside the tests.
MAKEFLAGS += --jobs=3

.PHONY: demo test pytest lint setup debian-packages docs models thresholds

demo: .venv/demo-installed
	$(UATR) demo

test: lint pytest

pytest: setup
	$(BIN)/pytest --numprocesses 5 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed .venv/plain-installed debian-packages

# The tests start a broker, a sound server and a browser.
debian-packages:
	@deploy/apt-install.sh mosquitto pulseaudio pulseaudio-utils libasound2-plugins libportaudio2 chromium openssl

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

# Pip compiles nothing in advance, because most of the libraries' modules are never imported.
.venv/demo-installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-compile --editable '.[fleet]'
	@touch $@

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-compile --editable '.[train,fleet,dev]'
	@touch $@ .venv/demo-installed

# The node and the fleet as users get them, without the trainer or the tests' libraries, for tests/project/test_plain_install.py.
.venv/plain-installed: pyproject.toml .venv/pyvenv.cfg
	$(PYTHON) -m venv --clear .venv/plain
	.venv/plain/bin/pip install --quiet --no-compile --editable '.[fleet]'
	@touch $@

# The reference pages and JSON Schemas, from the structs.
docs: .venv/installed
	$(BIN)/python docs/generate.py

# Train the shipped models further. Each takes over an hour on one core, and `make models` runs both at once.
TEACHERS := $(foreach gamma,8 16 32,build/teacher-$(gamma).onnx)
EPOCHS_shufflefac := --fold-epochs 90 --epochs 100
EPOCHS_lhknet := --fold-epochs 18 --epochs 30

models: model-shufflefac model-lhknet

model-%: $(TEACHERS)
	$(UATR) train $(DATA)/sea $(DATA)/wider --arch $* --out build/$*.onnx $(addprefix --teacher ,$^) \
		--split-by site --folds 3 --continue $* $(EPOCHS_$*) --threads 1
	cp build/$*.onnx build/$*.safetensors models/
	for fold in 1 2 3; do cp build/$*.run/fold-$$fold.onnx models/folds/$*-$$fold.onnx; done
	$(BIN)/python models/refit.py $* $(DATA)/sea $(DATA)/wider

# Their calibration and thresholds, fitted again from the folds' models without any training.
thresholds: .venv/installed
	for name in shufflefac lhknet; do $(BIN)/python models/refit.py $$name $(DATA)/sea $(DATA)/wider; done

.PRECIOUS: build/teacher-%.onnx
build/teacher-%.onnx: | .venv/installed
	$(UATR) model wrap $(DATA)/reference-models/shufflefac-$*.onnx --out $@ \
		--labels cargo,passenger,tanker,tug --padding none
