# yaml-language-server: $schema=../../schema/pipeline.schema.json
name: saxpy

sources:
  code: { path: ., paths: ["!pipeline.yaml", "!README.md"] }

wheels:
  wheel:
    source: code
    project: saxpy-demo
    cudaArchs: ["7.5", "8.0", "9.0+PTX"] # the build is told these, and the wheel must then hold them
    label: cu130 # makes the version 1.0.0+cu130

tests:
  gpu:
    source: code
    install: [pytest]
    command: python -m pytest tests

channels:
  nightly: { stamp: dev }

publish: { channel: nightly }
