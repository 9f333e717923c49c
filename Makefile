PYTHON ?= python3
RECIPE ?= fast
BIN := .venv/bin
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo '[cuda]')

# Paths reach the shell as environment variables, so spaces, quotes and $ in them stay text.
override DATA := $(value DATA)
override OUT := $(value OUT)
export DATA OUT RECIPE
run-folder = "$${OUT:-runs/$(1)-$(if $(DATA),$$(basename "$$DATA"),phantoms)-$$RECIPE}"

.PHONY: help setup demo test train-ild cv-breast report data bench

help:
	@echo 'make demo                    both applications on phantoms, and the report'
	@echo 'make train-ild | cv-breast   [DATA=...] [RECIPE=fast|best|paper] [OUT=...] [ARGS=...]'
	@echo 'make report                  every run under runs/ into runs/report.html'
	@echo 'make data                    download BUS-BRA into data/'
	@echo 'make test | bench | setup'

setup: .venv/installed

.venv/installed: setup.cfg
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.$(CUDA)'
	touch $@

.venv/test-tools: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[test]'
	touch $@

data/phantoms/%/manifest.csv: | .venv/installed
	$(BIN)/$* phantom --out $(@D)

train-ild: setup $(if $(DATA),,data/phantoms/lungild/manifest.csv)
	$(BIN)/lungild train "$${DATA:-data/phantoms/lungild}" --recipe "$$RECIPE" --out $(call run-folder,ild) $(ARGS)

cv-breast: setup $(if $(DATA),,data/phantoms/breastus/manifest.csv)
	$(BIN)/breastus cv "$${DATA:-data/phantoms/breastus}" --recipe "$$RECIPE" --out $(call run-folder,breast) $(ARGS)

report: setup
	$(BIN)/lungild report runs --out runs/report.html

demo: setup
	$(MAKE) train-ild cv-breast DATA= OUT= RECIPE=fast
	$(BIN)/lungild map runs/ild-phantoms-fast data/phantoms/lungild/scans/phantom01.nii.gz --out runs/maps
	$(MAKE) report

data: setup
	$(BIN)/breastus download --out data

test: .venv/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

bench: setup
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/feeding.py
	$(BIN)/python benchmarks/mapping.py $(if $(DATA),"$$DATA/ct/ricord-hrct")
	$(BIN)/python benchmarks/commands.py
