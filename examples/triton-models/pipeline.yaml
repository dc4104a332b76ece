# yaml-language-server: $schema=../../schema/pipeline.schema.json
name: triton-models

parameters:
  TritonVersion: { type: string, default: "20.10" } # the first whose TensorRT, 7.2.1, runs on an A10G
  OnnxVersion: { type: string, default: 1.6.0 }
  OnnxOpset: { type: integer, default: 0 } # 0 is ONNX's own default
  CudaDevice: { type: integer, default: 0 }

sources:
  triton:
    url: https://github.com/triton-inference-server/server.git
    ref: r20.10
    paths: [qa/common/gen_*.py, qa/common/test_util.py] # a change to any other file reruns nothing
  helpers: { path: ., paths: [generate.sh] }

fixtures:
  pytorch: &stage
    image: nvcr.io/nvidia/pytorch:${{ Parameters.TritonVersion }}-py3
    source: triton
    extraSources: [helpers]
    gpuDevices: ["${{ Parameters.CudaDevice }}"]
    env: &version { TRITON_VERSION: "${{ Parameters.TritonVersion }}" }
    command: |
      . "$HELPERS_DIR/generate.sh"
      generate_shared --netdef --libtorch

  onnx:
    <<: *stage
    image: ubuntu:18.04 # has no Python
    setup: |
      apt-get update
      apt-get install -y python3 python3-pip
    install: ["onnx==${{ Parameters.OnnxVersion }}"]
    env: { <<: *version, ONNX_OPSET: "${{ Parameters.OnnxOpset }}" }
    command: |
      . "$HELPERS_DIR/generate.sh"
      generate_shared --onnx --onnx_opset="$ONNX_OPSET"

  tensorflow:
    <<: *stage
    image: nvcr.io/nvidia/tensorflow:${{ Parameters.TritonVersion }}-tf1-py3
    command: |
      . "$HELPERS_DIR/generate.sh"
      generate_shared --graphdef --savedmodel
      generate qa_noshape_model_repository gen_qa_noshape_models.py --savedmodel
      ensemble() { name=$1; shift; generate "qa_ensemble_model_repository/$name" "$@" --ensemble; }
      ensemble qa_model_repository gen_qa_models.py
      ensemble qa_variable_model_repository gen_qa_models.py --variable
      ensemble qa_identity_model_repository gen_qa_identity_models.py
      ensemble qa_reshape_model_repository gen_qa_reshape_models.py
      ensemble qa_sequence_model_repository gen_qa_sequence_models.py
      ensemble qa_variable_sequence_model_repository gen_qa_sequence_models.py --variable

  tensorrt:
    <<: *stage
    image: nvcr.io/nvidia/tensorrt:${{ Parameters.TritonVersion }}-py3
    env: { <<: *version, TRT_SUPPRESS_DEPRECATION_WARNINGS: 1 }
    command: |
      . "$HELPERS_DIR/generate.sh"
      generate_shared --tensorrt
      generate qa_identity_big_model_repository gen_qa_identity_models.py --tensorrt-big
      for kind in identity sequence dyna_sequence; do
        generate qa_shapetensor_model_repository "gen_qa_${kind}_models.py" --tensorrt-shape-io
      done
      plugins=$MODELS/qa_trt_plugin_model_repository
      mkdir -p "$plugins"
      (cd /workspace/tensorrt/samples/python/uff_custom_plugin; cmake .; make; cp libclipplugin.so "$plugins")
      LD_PRELOAD=$plugins/libclipplugin.so python3 qa/common/gen_qa_trt_plugin_models.py --models_dir="$plugins"

publish: { fixtures: true }
