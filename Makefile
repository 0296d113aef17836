# `make run` and `make test` each set up what they need, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
# EXTRAS=cuda adds JAX for NVIDIA GPUs.
EXTRAS ?=

comma := ,
# Named for the extras, so that asking for others installs them.
INSTALLED := $(VENV)/.installed-$(EXTRAS)

.PHONY: run test lint

run: $(INSTALLED)
	$(VENV)/bin/python -m pigjax.main --config=configs/pmbscn.py $(ARGS)

test: $(INSTALLED)
	$(VENV)/bin/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(INSTALLED): setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable ".[dev$(if $(EXTRAS),$(comma)$(EXTRAS))]"
	touch $@
