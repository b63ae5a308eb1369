# Needs only Python 3.11 or later. ARGS goes to the last command: make verify ARGS="--grid sizes"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The CUDA extra that the NVIDIA driver can run, or nothing. CUDA 13 needs driver 580.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | sed -n '1s/^\([0-9][0-9]*\)\..*/\1/p')
CUDA ?= $(if $(DRIVER),$(shell [ $(DRIVER) -ge 580 ] && echo cu13 || echo cu12))
# The tests compile every kernel to PTX, with or without a GPU.
TEST_CUDA := $(or $(CUDA),cu13)
TEST_TORCH ?= torch==2.13.0

# Each stamp is written last, so an install that was cut short is done again.
CREATED := $(VENV)/.created
FOR_VERIFY := $(VENV)/.installed-verify-$(or $(CUDA),cpu)
FOR_TESTS := $(VENV)/.installed-test-$(TEST_CUDA)

.PHONY: verify test lint
.NOTPARALLEL:

verify: $(FOR_VERIFY)
	$(BIN)/rnnverify check $(ARGS)

test: $(FOR_TESTS)
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: $(FOR_TESTS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(CREATED):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rnnverify needs Python 3.11 or later: name one, as in make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	touch $@

$(FOR_VERIFY): pyproject.toml $(CREATED)
	$(BIN)/python -m pip install --quiet --editable '.$(if $(CUDA),[$(CUDA)])'
	touch $@

$(FOR_TESTS): pyproject.toml $(CREATED)
	$(BIN)/python -m pip install --quiet '$(TEST_TORCH)' --editable '.[$(TEST_CUDA),dev,onnx,torch]'
	touch $(FOR_VERIFY) $@
