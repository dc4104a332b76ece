cmake_minimum_required(VERSION 3.26)

# pip has put the toolkit in site-packages/nvidia/cu13. Its libraries are in lib, where nvcc does not look.
find_path(TOOLKIT bin/nvcc PATH_SUFFIXES nvidia/cu13 REQUIRED)
set(CMAKE_CUDA_COMPILER "${TOOLKIT}/bin/nvcc")
set(CMAKE_CUDA_FLAGS_INIT "-L\"${TOOLKIT}/lib\"")

# The GPUs to compile for are not named here: CMake reads them from CUDAARCHS, which the pipeline's cudaArchs sets.
project(saxpy LANGUAGES CXX CUDA)
find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

python_add_library(_native MODULE USE_SABI 3.10 WITH_SOABI src/module.cpp src/saxpy.cu)
# Use the shared runtime, which a process has only once, in place of a static copy.
set_target_properties(_native PROPERTIES CUDA_RUNTIME_LIBRARY None)
target_link_libraries(_native PRIVATE "${TOOLKIT}/lib/libcudart.so.13")
install(TARGETS _native LIBRARY DESTINATION saxpy)
