PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-lowest bench gpu notebooks

demo: .venv/.installed  ## Train and test a classifier on scikit-learn's digits.
	$(BIN)/lightning-data fit
	$(BIN)/lightning-data test --ckpt_path "$$(ls -t lightning_logs/*/checkpoints/*.ckpt | head -n 1)"

test: .venv/.installed-dev  ## Lint, check types and run the tests.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --dist worksteal

test-lowest: $(LOWEST)/.installed  ## Run the tests with the lowest versions that pyproject.toml allows.
	$(LOWEST)/bin/pytest $(TESTS)

bench: .venv/.installed-dev  ## Measure every workload beside its peers, and write docs/performance.md.
	$(BIN)/python -m benchmarks

gpu:  ## Run the tests and measurements that need a GPU. It installs nothing, so that it works without a network.
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu $(if $(OUTPUT),--output "$(OUTPUT)")

notebooks: .venv/.installed-dev  ## Run the notebooks, and store their pictures and text.
	$(BIN)/python notebooks/refresh.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/.installed

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	sed -nE 's/.*"([a-z0-9-]+)(\[[a-z,]+\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/constraints.txt --editable '.[dev]'
	touch $@
