# yaml-language-server: $schema=../../schema/pipeline.schema.json
name: flash-attn

sources:
  flash: { sdist: flash-attn==2.7.4.post1 }

wheels:
  build:
    matrix: &matrix
      python: [3.10, 3.11, 3.12]
      cuda: [124, 126]
    matrixInclude: &toolkits
      - { cuda: 124, toolkit: 12.4.1 }
      - { cuda: 126, toolkit: 12.6.3 }
    source: flash
    module: flash_attn
    cudaArchs: ["8.0", "9.0"]
    label: cu${{ matrix.cuda }} # 2.7.4.post1+cu124 and 2.7.4.post1+cu126
    index: cu${{ matrix.cuda }} # or pip would give everybody the higher label
    compute: cpu-2xlarge # compiling needs memory and cores, but no GPU
    image: nvidia/cuda:${{ matrix.toolkit }}-devel-ubuntu22.04
    python: ${{ matrix.python }}
    install: ["torch==2.6.0+cu${{ matrix.cuda }}", ninja, packaging, psutil, setuptools, wheel]
    isolation: false # setup.py imports torch
    env:
      PIP_EXTRA_INDEX_URL: &torch-index https://download.pytorch.org/whl/cu${{ matrix.cuda }}
      FLASH_ATTENTION_FORCE_BUILD: "TRUE" # or setup.py downloads someone else's wheel
      FLASH_ATTN_CUDA_ARCHS: 80;90 # setup.py has a list of its own; cudaArchs checks the result
      MAX_JOBS: 12
    timeout: 6h

tests:
  attention:
    matrix: *matrix # each cell installs the wheel of the build with the same Python and CUDA
    matrixInclude: *toolkits
    source: flash
    image: nvidia/cuda:${{ matrix.toolkit }}-base-ubuntu22.04
    python: ${{ matrix.python }}
    install: ["torch==2.6.0+cu${{ matrix.cuda }}", numpy, pytest]
    framework: torch
    env: { PIP_EXTRA_INDEX_URL: *torch-index }
    command: python -m pytest tests/test_flash_attn.py::test_flash_attn_qkvpacked
    maxSkipped: 0
    retries: 1
