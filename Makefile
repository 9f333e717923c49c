PYTHON ?= $(shell cat .python-version)
RECIPE ?= fast
BIN := .venv/bin
UV := .uv/bin/uv
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo '[cuda]')

# Paths reach the shell as environment variables, so spaces, quotes and $ in them stay text.
override DATA := $(value DATA)
override OUT := $(value OUT)
override REAL_DATA := $(value REAL_DATA)
export DATA OUT RECIPE REAL_DATA
recipe = $(if $(findstring --from,$(ARGS)),,--recipe "$$RECIPE")
run-folder = "$${OUT:-runs/$(1)-$(if $(DATA),$$(basename "$$DATA"),phantoms)-$$RECIPE}"

# Small networks keep one core busier than two, so the tests run in WORKERS processes of one thread each.
WORKERS ?= 2
PYTEST = TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 OMP_NUM_THREADS=1 \
	$(BIN)/pytest -q --numprocesses $(WORKERS) --dist loadfile

.PHONY: help setup demo map-ild predict-breast train-ild cv-breast report data builtin lint test test-quick test-real bench

help:
	@echo 'make map-ild DATA=SCAN       map a chest CT with the built-in model, into runs/maps'
	@echo 'make predict-breast          [DATA=IMAGE] find and classify lesions with the built-in model, into runs/lesions'
	@echo 'make demo                    both built-in models; then training on phantoms, and the report'
	@echo 'make train-ild | cv-breast   [DATA=...] [RECIPE=fast|best|paper] [OUT=...] [ARGS=...]'
	@echo 'make report                  every run under runs/ into runs/report.html'
	@echo 'make data                    download BUS-BRA into data/'
	@echo 'make builtin DATA=FOLDER     train the shipped models again, from public data'
	@echo 'make test                    lint, types and tests'
	@echo 'make test-quick              lint, and the tests that train nothing'
	@echo 'make test-real REAL_DATA=... the tests on real data'
	@echo 'make bench | setup'

setup: .venv/installed

# Any Python can install uv, which then finds the one that this project needs, or downloads it.
# In this folder pyenv would already insist on .python-version.
$(UV):
	cd / && python3 -m venv "$$OLDPWD/.uv"
	.uv/bin/pip install --quiet uv

.venv/installed: setup.cfg .python-version | $(UV)
	@$(BIN)/python --version 2>/dev/null | grep -qF " $$(cat .python-version)." || \
		$(UV) venv --quiet --no-project --clear --seed --python "$(PYTHON)" .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.$(CUDA)'
	touch $@

.venv/test-tools: .venv/installed
	$(UV) pip install --quiet --python $(BIN)/python --editable '.[test]'
	touch $@

data/phantoms/%/manifest.csv: | .venv/installed
	$(BIN)/$* phantom --out $(@D)

map-ild: setup $(if $(DATA),,data/phantoms/lungild/manifest.csv)
	$(BIN)/lungild map builtin "$${DATA:-data/phantoms/lungild/scans/phantom01.nii.gz}" --out "$${OUT:-runs/maps}" $(ARGS)

predict-breast: setup
	$(BIN)/breastus predict builtin "$${DATA:-docs/example-lesion.png}" --sheets "$${OUT:-runs/lesions}" \
		--out "$${OUT:-runs/lesions}/answers.csv" $(ARGS)

train-ild: setup $(if $(DATA),,data/phantoms/lungild/manifest.csv)
	$(BIN)/lungild train "$${DATA:-data/phantoms/lungild}" $(recipe) --out $(call run-folder,ild) $(ARGS)

cv-breast: setup $(if $(DATA),,data/phantoms/breastus/manifest.csv)
	$(BIN)/breastus cv "$${DATA:-data/phantoms/breastus}" $(recipe) --out $(call run-folder,breast) $(ARGS)

report: setup
	$(BIN)/lungild report runs --out runs/report.html

demo: setup
	$(MAKE) predict-breast DATA= OUT= ARGS=
	$(MAKE) map-ild DATA= OUT=runs/maps-phantom ARGS=
	$(MAKE) train-ild cv-breast DATA= OUT= RECIPE=fast
	$(MAKE) report

data: setup
	$(BIN)/breastus download --out data

builtin: setup
	@test -d "$$DATA" || { echo 'Name the folder of public data: make builtin DATA=FOLDER' >&2; exit 2; }
	$(BIN)/python -m lungild.builtin.train_lungs "$$DATA"
	$(BIN)/python -m lungild.builtin.train_patterns "$$DATA"
	$(BIN)/python -m breastus.builtin.train_lesions "$$DATA"

lint: .venv/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

test: lint
	$(BIN)/mypy
	$(PYTEST) -m 'not real_data' $(ARGS)

test-quick: lint
	$(PYTEST) -m 'not real_data and not slow' $(ARGS)

test-real: .venv/test-tools
	@test -d "$$REAL_DATA" || { echo 'Name the folder of real data: make test-real REAL_DATA=FOLDER' >&2; exit 2; }
	$(PYTEST) -m real_data $(ARGS)

bench: setup
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/feeding.py
	$(BIN)/python benchmarks/mapping.py $(if $(DATA),"$$DATA/ct/ricord-hrct")
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/builtin.py $(if $(DATA),"$$DATA")
