# yaml-language-server: $schema=../../schema/pipeline.schema.json
# bitsandbytes' Linux release: one wheel for each processor, which holds a library for every CUDA, ROCm and oneAPI.
name: bitsandbytes

sources:
  code: { url: https://github.com/bitsandbytes-foundation/bitsandbytes.git }

fixtures:
  cpu:
    matrix: &machines { machine: [cpu, arm] }
    source: code
    compute: ${{ matrix.machine }}-medium
    image: ubuntu:22.04
    setup: apt-get update && apt-get install --yes cmake g++ make
    env: { BACKEND: cpu, OPTION: -DCMAKE_BUILD_TYPE=Release }
    command: &compile |
      cmake -DCOMPUTE_BACKEND="$BACKEND" "$OPTION" .
      cmake --build .
      cp bitsandbytes/*.so "$OUTPUT_DIR"
  cuda:
    matrix:
      <<: *machines
      cuda: [11.8.0, 12.1.1, 12.4.1, 12.6.3, 12.8.1, 13.0.2, 13.2.0]
    matrixInclude:
      - { machine: cpu, archs: 60;70;75;80;86;89;90 }
      - { machine: cpu, cuda: 12.8.1, archs: 70;75;80;86;89;90;100;120 }
      - { machine: cpu, cuda: 13.0.2, archs: 75;80;86;89;90;100;120 }
      - { machine: cpu, cuda: 13.2.0, archs: 75;80;86;89;90;100;120 }
      - { machine: arm, archs: 75;80;90 }
      - { machine: arm, cuda: 12.8.1, archs: 75;80;90;100;120 }
      - { machine: arm, cuda: 13.0.2, archs: 75;80;90;100;110;120;121 }
      - { machine: arm, cuda: 13.2.0, archs: 75;80;90;100;110;120;121 }
    source: code
    compute: ${{ matrix.machine }}-large
    image: nvidia/cuda:${{ matrix.cuda }}-devel-rockylinux8
    setup: |
      dnf install --assumeyes cmake gcc-toolset-11-toolchain
      export PATH="/opt/rh/gcc-toolset-11/root/usr/bin:$PATH"
    env: { BACKEND: cuda, OPTION: "-DCOMPUTE_CAPABILITY=${{ matrix.archs }}" }
    command: *compile
  rocm:
    matrix: { rocm: [6.4.4-complete, 7.0.2-complete, 7.1.1-complete, 7.2.4-complete, 7.14.0-full] }
    matrixInclude:
      - { more: ;gfx950 }
      - { rocm: 6.4.4-complete, more: "" }
      - { rocm: 7.14.0-full, more: ;gfx950;gfx908;gfx1030;gfx1031;gfx1032;gfx1033;gfx1034;gfx1035;gfx1036;gfx1250 }
    source: code
    compute: cpu-xlarge
    image: rocm/dev-ubuntu-22.04:${{ matrix.rocm }}
    install: [cmake==3.31.6]
    env:
      BACKEND: hip
      OPTION: -DBNB_ROCM_ARCH=gfx90a;gfx942;gfx1100;gfx1101;gfx1102;gfx1103;gfx1150;gfx1151;gfx1152;gfx1153;gfx1200;gfx1201${{ matrix.more }}
      CMAKE_BUILD_TYPE: MinSizeRel
      HIPFLAGS: --offload-compress
    command: *compile
  xpu:
    matrix: { oneapi: [2025.1.3-0, 2026.0.0] }
    source: code
    compute: cpu-large
    image: intel/deep-learning-essentials:${{ matrix.oneapi }}-devel-ubuntu22.04
    setup: apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes bison cmake intel-fw-gpu intel-ocloc
    env: { BACKEND: xpu, OPTION: -DCMAKE_BUILD_TYPE=Release }
    command: *compile

wheels:
  wheel:
    matrix: *machines
    matrixInclude:
      - { machine: cpu, others: [rocm, xpu] } # these two exist only for x86-64
      - { machine: arm, others: [] }
    needs: [cpu, cuda, "${{ matrix.others }}"]
    source: code
    module: bitsandbytes
    compute: ${{ matrix.machine }}-medium
    image: python:3.12
    install: [wheel]
    env: { BNB_SKIP_CMAKE: 1 }
    command: |
      cp "$FIXTURES_DIR"/*.so bitsandbytes/
      pip wheel --no-deps --wheel-dir "$OUTPUT_DIR" .
      wheel tags --remove --python-tag py3 --abi-tag none --platform-tag "manylinux_2_24_$(uname -m)" "$OUTPUT_DIR"/*.whl
    allow: [missing-library] # each library is loaded only beside the torch that brings what it needs

tests:
  on-cpu:
    matrix: *machines
    source: code
    compute: ${{ matrix.machine }}-large
    image: python:3.12
    extras: [test]
    command: python -m pytest tests/test_ops.py
  on-gpu:
    matrix: { machine: [cpu], flavour: [cu126, cu130] }
    source: code
    image: python:3.12
    extras: [test]
    env: { PIP_EXTRA_INDEX_URL: "https://download.pytorch.org/whl/${{ matrix.flavour }}" }
    command: python -m pytest tests
    timeout: 2h

channels:
  nightly: { stamp: dev }
