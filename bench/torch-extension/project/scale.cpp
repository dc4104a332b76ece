#include <torch/extension.h>

void twice_on_gpu(float *values, long count);

// Under another torch than built it, this loads, and may then take a CPU tensor for one on a GPU.
std::tuple<torch::Tensor, std::string> twice(const torch::Tensor &input) {
  if (!input.is_cuda()) return {input * 2, "cpu"};
  auto output = input.clone();
  twice_on_gpu(output.data_ptr<float>(), output.numel());
  return {output, "cuda"};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("twice", &twice); }
