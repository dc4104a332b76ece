from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    packages=["scale"],
    ext_modules=[CUDAExtension("scale._C", ["scale.cpp", "kernel.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
