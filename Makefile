# Needs only make and Python 3.11 or later. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
TARGETS := ia32 x64 ppc32 aarch64
RUN_CORPUS := $(BIN)/mcsynth corpus run --isa $$isa --baseline tests/corpus/$$isa.json

.PHONY: example test test-long lint format corpus baseline packs rules

example: $(READY)
	$(BIN)/mcsynth synth specs/basics/prologue.smt2

test: $(READY)
	$(BIN)/pytest -q -n auto

# Many more random cases, and a count of each kind: make test-long ROUNDS=500 SEED=2
ROUNDS ?= 50
SEED ?= 1
test-long: $(READY)
	MCSYNTH_ROUNDS=$(ROUNDS) MCSYNTH_SEED=$(SEED) $(BIN)/pytest -q -n auto --timeout 0 tests/properties

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

packs: $(READY)
	$(BIN)/python benchmarks/packs.py learn

rules: $(READY)
	for pack in mcsynth/opt/rules/packs/*.rules; do $(BIN)/mcsynth rules check $$pack || exit; done

corpus: $(READY)
	for isa in $(TARGETS); do $(RUN_CORPUS) || exit; done

baseline: $(READY)
	for isa in $(TARGETS); do $(RUN_CORPUS) --update-baseline || exit; done

$(READY): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q mcsynth isa
	$(BIN)/mcsynth warm-up
	touch $@
