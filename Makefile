PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test lint wheel-check notebooks

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/tabaudit score --data datasets/adult.csv

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The built wheel runs the main job outside the checkout, on this environment's dependencies.
wheel-check: $(READY)
	@set -e; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; \
	$(BIN)/python -m build --wheel --outdir "$$place" . >/dev/null; \
	$(BIN)/pip install --quiet --no-deps --target "$$place/site" "$$place"/*.whl; \
	head -n 301 datasets/adult.csv > "$$place/adult.csv"; cd "$$place"; \
	PYTHONPATH=site HF_HUB_OFFLINE=1 $(CURDIR)/$(BIN)/python site/bin/tabaudit score --data adult.csv --model mini --out out; \
	grep -q "$$place/site/tabaudit" out/report.json

notebooks: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter execute --inplace notebooks/*.ipynb
	perl -pi -e 's#\Q$(CURDIR)/##g' notebooks/*.ipynb
