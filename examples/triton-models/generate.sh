# shellcheck shell=sh
# Sourced by each stage of pipeline.yaml.
MODELS=$OUTPUT_DIR/$TRITON_VERSION

# generate REPOSITORY GENERATOR [FLAG...]
generate() {
  repository=$MODELS/$1
  generator=qa/common/$2
  shift 2
  mkdir -p "$repository"
  python3 "$generator" "$@" --models_dir="$repository"
}

# generate_shared FLAG...: the seven repositories that every backend adds its models to.
generate_shared() {
  generate qa_model_repository gen_qa_models.py "$@"
  generate qa_variable_model_repository gen_qa_models.py --variable "$@"
  generate qa_identity_model_repository gen_qa_identity_models.py "$@"
  generate qa_reshape_model_repository gen_qa_reshape_models.py --variable "$@"
  generate qa_sequence_model_repository gen_qa_sequence_models.py "$@"
  generate qa_variable_sequence_model_repository gen_qa_sequence_models.py --variable "$@"
  generate qa_dyna_sequence_model_repository gen_qa_dyna_sequence_models.py "$@"
}
