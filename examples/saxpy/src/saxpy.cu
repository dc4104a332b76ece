#include "saxpy.h"

__global__ void saxpy_kernel(float a, const float *x, float *y, std::size_t count) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = a * x[i] + y[i];
}

int count_gpus() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

const char *saxpy(float a, const float *x, float *y, std::size_t count) {
  constexpr unsigned threads = 256;
  const std::size_t bytes = count * sizeof(float);
  if (count == 0) return nullptr;

  float *device = nullptr;  // x, and then y
  cudaError_t status = cudaMalloc(&device, 2 * bytes);
  if (!status) status = cudaMemcpy(device, x, bytes, cudaMemcpyHostToDevice);
  if (!status) status = cudaMemcpy(device + count, y, bytes, cudaMemcpyHostToDevice);
  if (!status) {
    saxpy_kernel<<<(count + threads - 1) / threads, threads>>>(a, device, device + count, count);
    status = cudaGetLastError();  // a GPU that the wheel has no code for shows here
  }
  if (!status) status = cudaMemcpy(y, device + count, bytes, cudaMemcpyDeviceToHost);
  cudaFree(device);
  return status ? cudaGetErrorString(status) : nullptr;
}
