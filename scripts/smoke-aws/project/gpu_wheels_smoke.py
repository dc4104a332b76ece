"""Uses a GPU through the driver alone, so that the image needs no CUDA toolkit and is quick to pull."""

import ctypes


def fill(value: int, size: int) -> bytes:
    """Sets `size` bytes of the first GPU's memory to `value`, and reads them back."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *args: object) -> None:
        status = getattr(driver, name)(*args)
        if status != 0:
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    device, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    copy = ctypes.create_string_buffer(size)
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuCtxCreate_v2", ctypes.byref(context), 0, device)
    call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(size))
    call("cuMemsetD8_v2", memory, ctypes.c_ubyte(value), ctypes.c_size_t(size))
    call("cuMemcpyDtoH_v2", copy, memory, ctypes.c_size_t(size))
    call("cuCtxDestroy_v2", context)
    return copy.raw
