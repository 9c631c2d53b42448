# Every target sets up .venv first, and skips the steps that are already done.
PYTHON ?= python3
# onnxruntime has no build for a later Python than the one in .python-version.
PYTHON_VERSION := $(file <.python-version)
VENV_PYTHON ?= python$(PYTHON_VERSION)
VENV := $(CURDIR)/.venv
# Commands run as in an activated environment. (Spelled out, because make's own search for a
# command may ignore an exported PATH.)
RUN := env VIRTUAL_ENV="$(VENV)" PATH="$(VENV)/bin:$$PATH"
KERNELS := $(wildcard csrc/*.* csrc/*/*.*) equiplug/ops/build.py

COLOR := configs/color/faster-rcnn_ci_digits-quick.py
DEMO := work_dirs/demo
MODEL := $(DEMO)/oriented/model.safetensors

.PHONY: demo test test-install test-upstream test-detectron2 test-gpu lint bench bench-gpu gpu-report setup lock

demo: setup | data/digits data/scenes
	@rm -rf $(DEMO)
	@echo "==> Fitting Clifford R-CNN, with a heading, to generated scenes"
	@$(RUN) equiplug fit data/scenes --front top --minutes 1 --out $(DEMO)/oriented
	@echo "==> Predicting with it"
	@$(RUN) equiplug predict $(MODEL) data/scenes/val/images --out $(DEMO)/found
	@echo "==> Exporting it"
	@$(RUN) equiplug export $(MODEL) --out $(DEMO)/detector.onnx
	@echo "==> Training the colour-invariant Faster R-CNN on coloured digits"
	@$(RUN) tools/demo.sh $(COLOR) $(DEMO)/color
	@echo "==> Rolling the colour channels of its test images"
	@$(RUN) equiplug check $(COLOR) "$$(cat $(DEMO)/color/last_checkpoint)" \
		--image data/digits/test --work-dir $(DEMO)/color >$(DEMO)/color/check.log 2>&1; \
		status=$$?; tail -n 4 $(DEMO)/color/check.log; exit $$status

# Two files at a time. Threads that spin while they wait would starve the other process.
test: setup
	$(RUN) OMP_WAIT_POLICY=passive pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-install: setup
	$(RUN) tools/install_check.sh

# The GPU targets run in the Python that they find, and set nothing up. They need no mm* package.
gpu-report:
	PYTHONPATH="$(CURDIR):$$PYTHONPATH" $(PYTHON) benchmarks/gpu_report.py

test-gpu:
	$(PYTHON) -c 'import torch; assert torch.cuda.is_available(), "torch finds no GPU"'
	$(PYTHON) -m pytest tests/ops tests/nn --ignore tests/ops/test_build.py

bench-gpu:
	PYTHONPATH="$(CURDIR):$$PYTHONPATH" $(PYTHON) benchmarks/gpu_layers.py

# The colour half on OpenMMLab's last releases. Needs micromamba.
test-upstream: .venv-upstream/.ready
	micromamba run --prefix "$(CURDIR)/.venv-upstream" python -m pytest \
		tests/nn/test_ceconv.py tests/models/test_color_resnet.py \
		tests/experiments/test_color_experiments.py tests/cli/test_cli.py tests/engine/test_checkpoints.py \
		-k "not oriented"

# Trains and tests the colour backbone in conda-forge's Detectron2. Needs micromamba.
test-detectron2: .venv-detectron2/.ready
	micromamba run --prefix "$(CURDIR)/.venv-detectron2" python -m pytest tests/test_detectron2.py

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: setup
	$(RUN) python benchmarks/layers.py
	$(RUN) python benchmarks/detectors.py

setup: .venv/.equiplug

# opencv-python needs libGL and overwrites opencv-python-headless, which has all that we use.
lock: .venv/.created
	$(RUN) uv pip compile --quiet --universal --python-version $(PYTHON_VERSION) --no-annotate \
		--no-emit-package opencv-python --custom-compile-command "make lock" \
		requirements.in --output-file requirements.txt

data/digits data/scenes: | setup
	@echo "==> Generating $@"
	@$(RUN) equiplug data $(@F)

.venv/.created:
	@echo "==> Creating .venv"
	@$(VENV_PYTHON) -m venv .venv || { echo "needs $(VENV_PYTHON), or its path in VENV_PYTHON"; exit 1; }
	@.venv/bin/python -m pip install --quiet uv==0.14.1
	@touch $@

.venv/.packages: requirements.txt | .venv/.created
	@echo "==> Installing torch, mmengine, mmdet and mmrotate (a 3 GB download)"
	@$(RUN) uv pip install --quiet --no-deps --compile-bytecode --requirement requirements.txt
	@touch $@

.venv/.mmcv: .venv/.packages tools/build_mmcv.sh
	@echo "==> Compiling mmcv's ops (3 minutes on 2 cores; much longer with CUDA)"
	@$(RUN) tools/build_mmcv.sh
	@touch $@

.venv/.equiplug: .venv/.mmcv pyproject.toml setup.py $(KERNELS)
	@echo "==> Compiling and installing equiplug"
	@rm -f equiplug/_kernels_*.so
	@$(RUN) uv pip install --quiet --no-build-isolation --no-deps --reinstall --editable .
	@touch $@

.venv-upstream/.ready:
	@echo "==> Creating .venv-upstream, with mmdet 3.3.0 and mmcv 2.1.0"
	@micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-upstream" --channel conda-forge \
		python=3.10 mmcv=2.1.0 mmengine torchvision 'numpy<2' 'setuptools<80' pip
	@.venv-upstream/bin/python -m pip install --quiet mmdet==3.3.0 'numpy<2' \
		'opencv-python-headless<4.11' hypothesis pytest --editable '.[digits,timm]'
	@touch $@

.venv-detectron2/.ready:
	@echo "==> Creating .venv-detectron2"
	@micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-detectron2" --channel conda-forge \
		'detectron2=0.6=cpu*' pip
	@.venv-detectron2/bin/python -m pip install --quiet hypothesis pytest --editable .
	@touch $@
