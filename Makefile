PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Packages are installed uncompiled. Without cached bytecode, every process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

# For the checks in environments of their own, which live under build/.
TESTS ?=
NEWEST_PYTHON ?= 3.15
# torch is large, so the pinned version is reused. `TORCH=torch==2.6.0` gives the lowest.
TORCH ?= $(shell grep '^torch==' constraints.txt)
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal
UV_INSTALL := $(BIN)/uv pip install --quiet

.PHONY: setup demo test test-all lint wheel-check install-check test-lowest test-newest notebooks

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt torch
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/tabaudit score --data datasets/adult.csv

test: $(READY)
	$(PYTEST) -m 'not slow'

test-all: $(READY)
	$(PYTEST)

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

# $(call environment,NAME): a new environment in build/NAME, with nothing but pip and $(TORCH).
define environment
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python build/$(1)
	build/$(1)/bin/pip install --quiet --no-compile --no-deps '$(TORCH)'
endef

# $(call install-and-score,NAME,REQUIREMENT): as a new user would, away from the source.
define install-and-score
	$(call environment,$(1))
	$(UV_INSTALL) --python build/$(1) $(2)
	head -n 301 datasets/adult.csv > build/$(1)/adult.csv
	cd build/$(1) && PYTHONPATH= HF_HUB_OFFLINE=1 bin/tabaudit score --data adult.csv --model mini --out out
	grep -q 'build/$(1)/lib/.*/tabaudit' build/$(1)/out/report.json
endef

# The git URL installs the last commit, and the wheel the working tree.
install-check: $(READY)
	$(BIN)/uv build --quiet --wheel --clear --out-dir build/wheel
	$(call install-and-score,from-wheel,build/wheel/*.whl)
	$(call install-and-score,from-git,"git+file://$(CURDIR)@$$(git rev-parse HEAD)")

# Each `name>=version` in pyproject.toml becomes `name==version`.
test-lowest: $(READY)
	$(call environment,lowest)
	sed -nE 's/.*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml \
		| grep -v '^torch==' > build/lowest/floors.txt
	$(UV_INSTALL) --python build/lowest --constraints build/lowest/floors.txt \
		--editable '.[tabicl,tabdpt,dask,test]'
	build/lowest/bin/pytest --quiet $(TESTS)

# Without TabDPT: the faiss-cpu that it pins has no build for this Python.
test-newest: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) build/newest
	$(UV_INSTALL) --python build/newest --editable '.[tabicl,dask,test]'
	build/newest/bin/pytest --quiet -k 'not tabdpt' $(TESTS)

notebooks: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter execute --inplace notebooks/*.ipynb
	perl -pi -e 's#\Q$(CURDIR)/##g' notebooks/*.ipynb
