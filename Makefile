PYTHON ?= python3
BIN := .venv/bin
# A folder in the competition's layout, for `make bench`. Without one it draws full-size scenes.
DATA ?=

.PHONY: install demo test lint docs bench gpu-check

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python train.py -m data=demo resize=64x96 downsample=stride,area folds=3 fold=all output=runs/demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install
	$(BIN)/python docs/write_keys.py

bench: install
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ARGS)

gpu-check: install
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)
