PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal
# With a worker on each core, a library's idle threads only spin. The soak keeps the defaults.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1
INSTALLED := .venv/installed
PEERS := .tools/peers
SHARED ?= ../shared

PLATFORM := $(shell uname -sm)
ifneq ($(PLATFORM),Linux x86_64)
$(error Sightmill runs on Linux x86_64, WSL 2 included, and this is $(PLATFORM). tf.Transform needs \
tfx-bsl, which has no build for Arm processors, and nothing has been tested on macOS or Windows)
endif

.PHONY: run install bytecode test test-quick soak bench lint constraints

run: install
	@$(BIN)/sightmill run

install: $(INSTALLED)

# Where Python is set to write no bytecode, each of the hundreds of processes would otherwise compile the source.
bytecode: install
	@$(BIN)/python -m compileall -q src src/sightmill/flows/ src/sightmill/tasks/

test: lint bytecode
	$(ONE_THREAD) $(PYTEST)

soak: install
	$(PYTEST) -m soak

# It says which datasets SHARED lacks, and where to get them. Add ARGS="--only cold --seeds 1" for a part of it.
bench: bytecode
	@$(BIN)/python benchmarks/speed $(SHARED) $(ARGS)

test-quick: lint bytecode
	$(ONE_THREAD) $(PYTEST) -m "not slow and not soak"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# Add ARGS=--upgrade to move pins that still fit.
constraints: $(UV)
	$(UV) pip compile pyproject.toml --group dev --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file constraints.txt $(ARGS)

# A system Python often has only one of venv and pip.
$(UV):
	@{ $(PYTHON) -m venv --clear .tools && .tools/bin/pip install --quiet uv; } \
		|| { rm -rf .tools && $(PYTHON) -m pip install --quiet --target .tools uv; } \
		|| { echo "$(PYTHON) could not install uv. Check the network, and that it has venv or pip" \
			"(on Debian and Ubuntu: apt install python3-venv)." >&2; exit 2; }

# uv downloads Python 3.11 if the machine has none. Without bytecode, every stage starts 9 s later.
$(INSTALLED): pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.11 .venv
	@echo "Installing packages into .venv; this takes a minute or two." >&2
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt \
		--editable . --group dev
	ln -sfn ../$(BIN) .sightmill/bin
	touch $@

# The scripts that `make bench` races against use PyTorch, which is kept apart from TensorFlow.
# The benchmark asks for this target when it has such a script to run.
$(PEERS)/installed: benchmarks/speed/peers.txt | $(UV)
	$(UV) venv --quiet --clear --seed --python $(PYTHON) $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	touch $@
