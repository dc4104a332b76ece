#pragma once
#include <cstddef>

// 0 where there is no GPU or no driver.
int count_gpus();

// Sets y to a * x + y. Returns null, or CUDA's reason for failing.
const char *saxpy(float a, const float *x, float *y, std::size_t count);
