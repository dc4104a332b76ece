__global__ void twice(float *values, long count) {
  long at = blockIdx.x * static_cast<long>(blockDim.x) + threadIdx.x;
  if (at < count) values[at] *= 2;
}

void twice_on_gpu(float *values, long count) { twice<<<(count + 255) / 256, 256>>>(values, count); }
