PYTHON ?= python$(shell cat .python-version)
# PyPI's torch for Linux needs 6 GB of CUDA libraries, so a machine with no NVIDIA driver takes the
# CPU build. `make TORCH_INDEX_URL=` takes PyPI's.
TORCH_INDEX_URL ?= $(if $(shell command -v nvidia-smi),,https://download.pytorch.org/whl/cpu)
INSTALL = .venv/bin/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: train test lint

train: .venv/installed
	.venv/bin/rllib train file tuned_examples/glc_usar.yaml

# Files go in their own order. Sorted by their number of tests, the slowest would come last.
test: .venv/installed-extras
	.venv/bin/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-extras
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv/bin/python:
	$(PYTHON) -m venv .venv
ifneq ($(TORCH_INDEX_URL),)
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --no-deps --retries 1 \
		--index-url $(TORCH_INDEX_URL) torch || echo "No CPU build of torch was found; using PyPI's."
endif

.venv/installed: setup.cfg constraints.txt | .venv/bin/python
	@echo "Installing into .venv"
	$(INSTALL) .
	@touch $@

.venv/installed-extras: setup.cfg constraints.txt | .venv/bin/python
	@echo "Installing into .venv, with all extras"
	$(INSTALL) ".[dev,embed]"
	@touch $@ .venv/installed
