PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip --quiet --disable-pip-version-check
DECLARATIONS := $(shell find reactor -name '*.pxd')
COMPILED := $(DECLARATIONS) $(wildcard $(DECLARATIONS:.pxd=.py)) \
	$(shell find reactor -name '*.pyx' -o -name '*.[ch]')

.PHONY: run test test-engine test-faces coverage lint bench soak compare build dist clean

run: build
	$(BIN)/python examples/tour.py

# With no ARGS, the two halves of the suite run side by side.
test: build $(VENV)/.extra-test
ifdef ARGS
	$(BIN)/python -m pytest $(ARGS)
else
	@$(MAKE) --no-print-directory --keep-going --jobs=2 --output-sync test-engine test-faces
endif

# The halves take about as long as each other.
ENGINE_TESTS := tests/core tests/random tests/embed

test-engine:
	$(BIN)/python -m pytest -q $(ENGINE_TESTS)

test-faces:
	$(BIN)/python -m pytest -q $(addprefix --ignore=,$(ENGINE_TESTS))

coverage: $(VENV)/.extra-test
	$(BIN)/python -m tests.coverage $(ARGS)

lint: build $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m tests.rules.borrowed_calls

bench: build $(VENV)/.extra-bench
	$(BIN)/python -m tests.bench $(ARGS)

soak: build $(VENV)/.extra-test
	$(BIN)/python -m tests.soak $(ARGS)

compare: build $(VENV)/.extra-compare
	$(BIN)/reactor compare $(ARGS)

build: $(VENV)/.built $(VENV)/.installed

# auditwheel tags a wheel with the oldest glibc that it runs on. linuxfd has no wheel on PyPI, so ours gets one.
dist:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install build auditwheel patchelf twine
	rm -rf dist
	$(BIN)/python -m build --outdir dist
	$(PIP) wheel --wheel-dir dist dist/*.whl
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --strip -w dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl
	$(BIN)/twine check --strict dist/fd_reactor*

clean:
	rm -rf $(VENV) build dist *.egg-info
	find reactor -name '*.so' -delete

$(VENV)/.tools:
	@echo "Making $(VENV), with Cython. The first build takes about a minute and a half on two cores."
	@$(PYTHON) -m venv $(VENV)
	@$(PIP) install 'setuptools>=77' 'Cython>=3.1,<4'
	@touch $@

$(VENV)/.built: $(VENV)/.tools setup.py $(COMPILED)
	@echo "Translating modules to C, and then compiling them."
	@$(BIN)/python setup.py -q build_ext --inplace
	@touch $@

# pip would hide the compiler's progress, so it comes second and finds that work done.
$(VENV)/.installed: pyproject.toml | $(VENV)/.built
	@echo "Installing reactor, linuxfd and sortedcontainers into $(VENV)."
	@$(PIP) install --no-build-isolation -e .
	@touch $@

$(VENV)/.extra-%: $(VENV)/.installed
	$(PIP) install --no-build-isolation -e '.[$*]'
	@touch $@
