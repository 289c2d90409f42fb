# Needs only Python 3.11 or later and make. Everything is installed under .venv.
PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
METADATA := pyproject.toml hatch_build.py $(wildcard framework/pyproject.toml plugins/*/pyproject.toml)
PEERS := scikit-learn-intelex python-crfsuite dlib-bin pyastar2d dijkstra3d igraph pandas

# tox finds pyenv's other Pythons only if their bin folders are on PATH.
PYENV_BINS := $(wildcard $(shell pyenv root 2>/dev/null)/versions/3.1[1-3].*/bin)
TOX_PATH := $(subst $() ,,$(addsuffix :,$(PYENV_BINS)))$(PATH)

.PHONY: demo test bench docs clean

demo: .venv/installed
	$(BIN)/margem demo

test: $(BIN)/tox
	PATH="$(TOX_PATH)" $(BIN)/tox run-parallel --parallel-no-spinner $(TOX)

bench: .venv/installed
	$(UV) --editable ".[geo,dask]" ./docs/example-plugin $(PEERS)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u OPENBLAS_NUM_THREADS \
		$(BIN)/python -m tests.benchmarks $(JOBS)

docs: .venv/installed
	$(UV) mkdocs
	$(BIN)/python docs/make_reference.py
	$(BIN)/mkdocs build --strict

clean:
	rm -rf .venv .tox site margem-demo

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

$(BIN)/tox: | $(BIN)/uv
	$(UV) tox tox-uv

.venv/installed: $(METADATA) | $(BIN)/uv
	$(UV) --editable .
	touch $@
