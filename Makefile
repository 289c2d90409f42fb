# Needs only make and some Python 3. uv then finds, or fetches, the one that .python-version names.
PYTHON ?= python3
BIN := .venv/bin
UV := .venv-uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python
METADATA := pyproject.toml hatch_build.py $(wildcard framework/pyproject.toml plugins/*/pyproject.toml)
PEERS := scikit-learn-intelex python-crfsuite dlib-bin pyastar2d dijkstra3d igraph pandas \
	osrm-bindings routingkit-cch

.PHONY: demo test bench docs clean

demo: .venv/installed
	$(BIN)/margem demo

test: $(BIN)/tox
	$(BIN)/tox run-parallel --parallel-no-spinner $(TOX)

bench: .venv/installed
	$(INSTALL) --editable ".[geo,dask]" ./docs/example-plugin $(PEERS)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u OPENBLAS_NUM_THREADS \
		$(BIN)/python -m tests.benchmarks $(JOBS)

docs: .venv/installed
	$(INSTALL) mkdocs
	$(BIN)/python docs/make_reference.py
	$(BIN)/mkdocs build --strict

clean:
	rm -rf .venv .venv-uv .tox site margem-demo

# Run from outside this folder, where pyenv would insist on the version in .python-version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --clear --python $(shell cat .python-version) .venv

$(BIN)/tox: | $(BIN)/python
	$(INSTALL) tox tox-uv

.venv/installed: $(METADATA) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@
