# yaml-language-server: $schema=../../schema/pipeline.schema.json
# FlashAttention's Linux release: 56 wheels for GitHub Releases, and an sdist for PyPI.
name: flash-attention

sources:
  code: { url: https://github.com/Dao-AILab/flash-attention.git }

wheels:
  wheel:
    matrix: &matrix
      machine: [cpu, arm]
      python: [3.10, 3.11, 3.12, 3.13]
      torch: ["2.6", "2.7", "2.8", "2.9", "2.10"]
      cuda: [12, 13]
      abi: ["FALSE", "TRUE"]
    matrixExclude: &impossible
      - { torch: "2.6", machine: arm }
      - { torch: "2.6", cuda: 13 }
      - { torch: "2.7", cuda: 13 }
      - { torch: "2.8", cuda: 13 }
      - { torch: "2.7", abi: "FALSE" }
      - { torch: "2.8", abi: "FALSE" }
      - { torch: "2.9", abi: "FALSE" }
      - { torch: "2.10", abi: "FALSE" }
    matrixInclude: &toolkits # "flavour" is the build of torch, which also decides the C++ ABI
      - { cuda: 12, toolkit: 12.9.1, flavour: cu128 }
      - { cuda: 13, toolkit: 13.0.1, flavour: cu130 }
      - { torch: "2.6", abi: "FALSE", flavour: cu124 }
      - { torch: "2.6", abi: "TRUE", flavour: cu126 }
      - { torch: "2.8", flavour: cu129 }
    source: code
    module: flash_attn
    # setup.py fetches a wheel by this name, and pip then refuses one with a label in its version.
    index: cu${{ matrix.cuda }}torch${{ matrix.torch }}cxx11abi${{ matrix.abi }}
    sdist: true
    compute: ${{ matrix.machine }}-2xlarge
    image: nvidia/cuda:${{ matrix.toolkit }}-devel-ubuntu22.04
    python: ${{ matrix.python }}
    setup: apt-get update && apt-get install --yes git # setup.py asks git for CUTLASS
    install: ["torch==${{ matrix.torch }}.*", ninja, packaging, psutil, setuptools>=77, wheel]
    isolation: false
    cudaArchs: ["8.0", "9.0", "10.0", "12.0"]
    env:
      PIP_EXTRA_INDEX_URL: &torch-index https://download.pytorch.org/whl/${{ matrix.flavour }}
      FLASH_ATTENTION_FORCE_BUILD: "TRUE" # or setup.py downloads a released wheel
      NVCC_THREADS: 2
      MAX_JOBS: 12
    timeout: 8h

tests:
  imports: # every wheel, on a CPU
    matrix: *matrix
    matrixExclude: *impossible
    matrixInclude: *toolkits
    compute: ${{ matrix.machine }}-medium
    image: python:${{ matrix.python }}-slim
    env: { PIP_EXTRA_INDEX_URL: *torch-index }
    results: exit-code
    command: python -c "import flash_attn"
  attention: # one wheel for each CUDA, on a GPU
    matrix: { machine: [cpu], python: [3.12], torch: ["2.10"], cuda: [12, 13] }
    matrixInclude:
      - { cuda: 12, flavour: cu128 }
      - { cuda: 13, flavour: cu130 }
    source: code
    image: python:${{ matrix.python }}-slim
    install: [numpy, pytest]
    env: { PIP_EXTRA_INDEX_URL: *torch-index }
    command: python -m pytest tests/test_flash_attn.py::test_flash_attn_qkvpacked

publish: { channel: stable }
