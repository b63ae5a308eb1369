# ARGS goes to the last command: make verify ARGS="--grid sizes"
# numba-cuda and onnxruntime have no wheels for Python 3.15, so the version in .python-version comes first.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin

# The CUDA extra that every GPU here can run, or nothing. CUDA 13 needs driver 580 and compute capability 7.5.
CUDA ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null | LC_ALL=C awk -F, \
	'/^[0-9]/ { gpus++; old += ($$1 + 0 < 580 || $$2 + 0 < 7.5) } END { if (gpus) print (old ? "cu12" : "cu13") }')
CUDA := $(CUDA)
# The tests compile every kernel to PTX, with or without a GPU.
TEST_CUDA := $(or $(CUDA),cu13)

# Each stamp is written last, so an install that was cut short is done again.
CREATED := $(VENV)/.created
FOR_VERIFY := $(VENV)/.installed-verify-$(or $(CUDA),cpu)
FOR_TESTS := $(VENV)/.installed-test-$(TEST_CUDA)

CHECK_WHEELS := $(BIN)/python -c 'import sys; sys.version_info < (3, 15) or sys.exit("The extras need Python 3.11 to 3.14: remove $(VENV) and name one, as in make PYTHON=python3.14")'

.PHONY: verify test lint
.NOTPARALLEL:

verify: $(FOR_VERIFY)
	$(BIN)/rnnverify check -n auto $(ARGS)

test: $(FOR_TESTS)
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: $(FOR_TESTS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(CREATED):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rnnverify needs Python 3.11 or later: name one, as in make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)
	touch $@

$(FOR_VERIFY): pyproject.toml $(CREATED)
	@$(if $(CUDA),$(CHECK_WHEELS))
	$(BIN)/python -m pip install --quiet --editable '.$(if $(CUDA),[$(CUDA)])'
	touch $@

$(FOR_TESTS): pyproject.toml $(CREATED)
	@$(CHECK_WHEELS)
	$(BIN)/python -m pip install --quiet --editable '.[$(TEST_CUDA),dev,keras,onnx,openvino,torch]'
	touch $(FOR_VERIFY) $@
