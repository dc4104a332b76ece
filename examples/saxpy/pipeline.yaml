# yaml-language-server: $schema=../../schema/pipeline.schema.json
name: saxpy

sources:
  code: { path: ., paths: ["!pipeline.yaml", "!README.md"] }

wheels:
  wheel:
    source: code
    module: saxpy
    project: saxpy-demo
    cudaArchs: ["7.5", "8.0", "9.0+PTX"] # the build is told these, and the wheel must then hold them
    repair: true # gives it a manylinux tag, and links it to the CUDA runtime that it requires
    label: cu130 # makes the version 1.0.0+cu130
    checkInstall: true # imports it as a user would, before a GPU is paid for

tests:
  gpu:
    source: code
    install: [pytest]
    command: python -m pytest tests
    maxSkipped: 0 # on a GPU, a skipped test fails the job

channels:
  nightly: { stamp: dev }

publish: { channel: nightly }
