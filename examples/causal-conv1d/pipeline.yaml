# yaml-language-server: $schema=../../schema/pipeline.schema.json
# causal-conv1d's Linux release: 64 wheels for torch, more for NVIDIA's containers, and an sdist for PyPI.
name: causal-conv1d

sources:
  code: { url: https://github.com/Dao-AILab/causal-conv1d.git }

wheels:
  wheel:
    matrix: &matrix
      machine: [cpu, arm]
      python: [3.10, 3.11, 3.12, 3.13]
      torch: ["2.6", "2.7", "2.8", "2.9", "2.10"]
      cuda: [11, 12, 13]
      abi: ["FALSE", "TRUE"]
    matrixExclude: &impossible
      - { torch: "2.6", machine: arm }
      - { cuda: 11, machine: arm }
      - { torch: "2.8", cuda: 11 }
      - { torch: "2.9", cuda: 11 }
      - { torch: "2.10", cuda: 11 }
      - { torch: "2.6", cuda: 13 }
      - { torch: "2.7", cuda: 13 }
      - { torch: "2.8", cuda: 13 }
      - { torch: "2.7", abi: "FALSE" }
      - { torch: "2.8", abi: "FALSE" }
      - { torch: "2.9", abi: "FALSE" }
      - { torch: "2.10", abi: "FALSE" }
      - { torch: "2.6", cuda: 11, abi: "TRUE" } # PyTorch has no such build to try the wheel with
    matrixInclude: &toolkits # "flavour" is the build of torch, which also decides the C++ ABI
      - { cuda: 11, toolkit: 11.8.0, flavour: cu118, archs: ["7.5", "8.0", "9.0"] }
      - { cuda: 12, toolkit: 12.9.1, flavour: cu128, archs: &with-blackwell ["7.5", "8.0", "9.0", "10.0", "12.0"] }
      - { cuda: 13, toolkit: 13.0.1, flavour: cu130, archs: *with-blackwell }
      - { torch: "2.6", cuda: 12, abi: "FALSE", flavour: cu124 }
      - { torch: "2.6", cuda: 12, abi: "TRUE", flavour: cu126 }
      - { torch: "2.8", flavour: cu129 }
    source: code
    module: causal_conv1d
    # setup.py fetches a wheel by this name, and pip then refuses one with a label in its version.
    index: cu${{ matrix.cuda }}torch${{ matrix.torch }}cxx11abi${{ matrix.abi }}
    sdist: true
    compute: ${{ matrix.machine }}-large
    image: nvidia/cuda:${{ matrix.toolkit }}-devel-ubuntu22.04
    python: ${{ matrix.python }}
    install: ["torch==${{ matrix.torch }}.*", ninja, packaging, setuptools>=77, wheel]
    isolation: false
    cudaArchs: ${{ matrix.archs }} # setup.py has a list of its own, and this checks the result
    env:
      PIP_EXTRA_INDEX_URL: &torch-index https://download.pytorch.org/whl/${{ matrix.flavour }}
      CAUSAL_CONV1D_FORCE_BUILD: "TRUE" # or setup.py downloads a released wheel
    timeout: 2h
  container: # built against the torch of the image
    matrix: &containers { machine: [cpu, arm], release: ["25.11", "25.12", "26.01"] }
    source: code
    module: causal_conv1d
    index: cu13torch${{ matrix.release }}cxx11abiTRUE
    compute: ${{ matrix.machine }}-large
    image: &container nvcr.io/nvidia/pytorch:${{ matrix.release }}-py3
    isolation: false
    env: { CAUSAL_CONV1D_FORCE_BUILD: "TRUE" }
    timeout: 2h
    optional: true

tests:
  imports: # every wheel, on a CPU
    matrix: *matrix
    matrixExclude: *impossible
    matrixInclude: *toolkits
    needs: [wheel]
    compute: ${{ matrix.machine }}-medium
    image: python:${{ matrix.python }}-slim
    env: { PIP_EXTRA_INDEX_URL: *torch-index }
    results: exit-code
    command: python -c "import causal_conv1d"
  imports-in-container:
    matrix: *containers
    needs: [container]
    compute: ${{ matrix.machine }}-large
    image: *container
    framework: torch
    results: exit-code
    command: python -c "import causal_conv1d"
    optional: true
  kernels: # one wheel for each CUDA, on a GPU
    matrixInclude:
      - { machine: cpu, python: 3.12, torch: "2.7", cuda: 11, flavour: cu118 }
      - { machine: cpu, python: 3.12, torch: "2.10", cuda: 12, flavour: cu128 }
      - { machine: cpu, python: 3.12, torch: "2.10", cuda: 13, flavour: cu130 }
    needs: [wheel]
    source: code
    image: python:${{ matrix.python }}
    install: [einops, pytest]
    env: { PIP_EXTRA_INDEX_URL: *torch-index }
    command: python -m pytest tests/test_causal_conv1d.py -k "not race_condition"

publish: { channel: stable }
