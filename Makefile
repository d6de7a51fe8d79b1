PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
GNURADIO := .venv/gnuradio

.PHONY: setup demo test lint bitstreams

setup: $(READY)
	$(BIN)/modrec setup finn
	$(BIN)/modrec setup verilator

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/modrec run quickstart -o runs/quickstart
	$(BIN)/modrec build runs/quickstart/model.onnx --backend rtl --board ZCU111 \
		--samples-per-clock 8 --no-yosys -o runs/quickstart-rtl
	$(BIN)/modrec verify runs/quickstart-rtl

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bitstreams: setup
	$(BIN)/modrec bitstreams bitstreams/*.toml

# The sender in the ZeroMQ tests, which skip without it.
$(GNURADIO): | $(READY)
	-micromamba create --yes --quiet --prefix $(abspath $@) --override-channels \
		--channel conda-forge gnuradio-core gnuradio-zeromq

test: setup lint $(if $(shell command -v micromamba),$(GNURADIO))
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
