PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --no-compile
# The tests run side by side, so each keeps to one thread.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 MPLBACKEND=Agg
# Packages are installed uncompiled, so without a cache each process would compile them anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint doc torch

demo: $(VENV)/.core
	$(BIN)/python examples/demo.py

test: $(VENV)/.everything
	$(ONE_THREAD) $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

doc: $(VENV)/.everything
	$(ONE_THREAD) $(BIN)/python -m sphinx -W --keep-going -q -b html doc doc/_build/html

# PyTorch can take gigabytes, so `make test` skips its tests until this has been made.
torch: $(VENV)/.core
	$(INSTALL) torch==2.13.0

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	touch $@

$(VENV)/.everything: $(VENV)/.core
	$(INSTALL) -e ".[trees,dask,plot,test,lint,doc]"
	$(INSTALL) -e ".[tensorflow,jax]" || echo "Keras did not install, so its tests will skip."
	touch $@
