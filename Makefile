# `make help` lists the targets. They need only Python 3.11 or later: the first one builds .venv.

PYTHON ?= python3
VENV ?= .venv
# Set BIN to the bin folder of an environment of your own, and nothing is installed.
BIN ?= $(VENV)/bin
LRA := $(BIN)/lra-bench

CUDA_DRIVER := $(firstword $(subst ., ,$(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep '^[0-9]')))
HAS_TPU := $(TPU_ACCELERATOR_TYPE)$(wildcard /dev/accel[0-9]*)
# CUDA 13 needs driver 580.
ACCELERATOR ?= $(if $(CUDA_DRIVER),$(shell [ $(CUDA_DRIVER) -ge 580 ] && echo cuda || echo cuda12),$(if $(HAS_TPU),tpu))

installed = $(if $(filter $(VENV)/bin,$(BIN)),$(addprefix $(VENV)/.has-,$(or $(ACCELERATOR),core) $(1)))
flag = $(if $(2),--$(1) $(2))
RUN_FLAGS = $(call flag,preset,$(PRESET)) $(call flag,steps,$(STEPS)) $(call flag,seed,$(SEED)) $(ARGS)
CORE = $(shell $(BIN)/python -c 'from lra_bench.registry import CORE_ENCODERS; print(*CORE_ENCODERS)')
# Short enough for a laptop. In so few steps a model learns what the first token says.
DEMO_RUN = --preset quick --steps 300 -b Task.length=255

.PHONY: demo help install test lint profile report publish results benchmark accelerator-check notebooks FORCE
.PRECIOUS: $(VENV)/.has-%
# Timings must not overlap, and neither may two installs.
.NOTPARALLEL:
.SUFFIXES:

demo: $(call installed) ## (the default) Profile and briefly train the four core encoders, offline, and report
	@$(LRA) data listops 2>/dev/null || $(LRA) data listops --generate
	$(LRA) profile --lengths 512,2048 $(ARGS) >/dev/null
	for encoder in $(CORE); do \
	  $(LRA) train listops $$encoder $(DEMO_RUN) $(RUN_FLAGS) >/dev/null || exit; \
	done
	$(LRA) report $(ARGS)

help: $(call installed) ## Show this
	@sed -n 's/^\([a-z%-]*\):.*## /\1|/p' Makefile | sed 's/^%/TASK-ENCODER/; s/%/NAME/' | awk -F'|' '{printf "  make %-18s %s\n", $$1, $$2}'
	@printf '\nTargets take PRESET, STEPS, SEED and ARGS, as in: make text-fnet PRESET=quick ARGS="-b Model.width=64"\n\n'
	@$(LRA) list

install: $(call installed,$(EXTRAS)) ## Build .venv, with any of EXTRAS="cuda cuda12 tpu tfds slurm notebooks dev"

test: $(call installed,dev tfds slurm) ## Run every test
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(call installed,dev) ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

data-%: FORCE $(call installed,$(if $(findstring --download,$(ARGS))$(findstring tensorflow_datasets,$(ARGS)),tfds)) ## Prepare a task: ARGS="--from PATH", --generate or --download
	$(LRA) data $* $(call flag,seed,$(SEED)) $(ARGS)

profile: $(call installed) ## Measure speed and memory from length 512 to 16,384
	$(LRA) profile $(call flag,preset,$(PRESET)) $(ARGS)

sweep-%: FORCE $(call installed,$(if $(findstring slurm,$(ARGS)),slurm)) ## Run gin/sweeps/NAME.gin
	$(LRA) sweep gin/sweeps/$*.gin $(RUN_FLAGS)

report: $(call installed) ## Make tables and plots from the records in runs/
	$(LRA) report $(ARGS)

publish: $(call installed) ## Copy the records to results/ and rebuild the report there
	$(LRA) publish $(ARGS)

results: $(call installed) ## Rebuild the report in results/, and the tables in the docs, from the records there
	$(LRA) report --results results >/dev/null
	$(BIN)/python docs/tables.py

# PyTorch has an environment of its own, since it and JAX ask for different CUDA libraries.
TORCH_PYTHON ?= $(VENV)/torch/bin/python
$(VENV)/torch/bin/python: | $(VENV)/bin/uv
	$(PYTHON) -m venv $(VENV)/torch
	$(VENV)/torch/bin/pip install torch==2.13.0 numpy || { rm -r $(VENV)/torch; exit 1; }

benchmark: $(call installed) $(filter $(VENV)/%,$(TORCH_PYTHON)) ## Time lra-bench beside PyTorch and plain Flax
	$(BIN)/python benchmarks/speed.py --torch-python $(TORCH_PYTHON) $(ARGS)

accelerator-check: $(call installed,dev) $(filter $(VENV)/%,$(TORCH_PYTHON)) ## Test, profile and benchmark on the GPU or TPU
	@$(BIN)/python -c 'import jax, sys; sys.exit("JAX sees no GPU or TPU here." if jax.default_backend() == "cpu" else 0)'
	$(BIN)/pytest -n auto --maxprocesses 8 tests/kernels/test_on_accelerator.py
	$(LRA) profile --lengths 1024,4096,16384 $(ARGS)
	$(BIN)/python benchmarks/speed.py --torch-python $(TORCH_PYTHON) --suite accelerator $(ARGS)

notebooks: $(call installed,notebooks) ## Execute the notebooks, with XLA's slow optimisations off
	XLA_FLAGS="--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true" \
	  $(BIN)/jupyter-execute notebooks/*.ipynb

$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; sys.exit("lra-bench needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet uv

# Where Python may not cache bytecode as it goes, every command would compile its imports again.
BYTECODE := $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
$(VENV)/.has-%: pyproject.toml constraints.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV) $(BYTECODE) --constraint constraints.txt --editable '.$(filter-out [core],[$*])'
	@touch $@

# Any other target is TASK-ENCODER, so a new task or encoder needs no line here: lra-bench checks the two names.
Makefile pyproject.toml constraints.txt: ;
ENCODER = $(lastword $(subst -, ,$@))
%: FORCE $(call installed) ## Train and score, as in make listops-fnet
	$(if $(findstring -,$@),,$(error There is no target '$@'. See make help))
	$(LRA) train $(@:%-$(ENCODER)=%) $(ENCODER) $(RUN_FLAGS)
