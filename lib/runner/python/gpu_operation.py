"""Runs one small operation on the GPU, for which a build may have no kernels: `gpu_operation.py FRAMEWORK`."""

import sys


def on_torch() -> float:
    import torch

    return (torch.ones(4, device="cuda") * 2).sum().item()


def on_tensorflow() -> float:
    import tensorflow

    # Without this, TensorFlow quietly falls back to the CPU.
    config = tensorflow.compat.v1.ConfigProto(allow_soft_placement=False)
    with tensorflow.Graph().as_default(), tensorflow.device("/GPU:0"):
        values = tensorflow.compat.v1.placeholder("float32")
        with tensorflow.compat.v1.Session(config=config) as session:
            return session.run(tensorflow.reduce_sum(values * 2), {values: [1, 1, 1, 1]})


def on_jax() -> float:
    import jax

    return (jax.device_put(jax.numpy.ones(4), jax.devices("gpu")[0]) * 2).sum().item()


def on_cupy() -> float:
    import cupy

    return (cupy.ones(4) * 2).sum().item()


def on_mxnet() -> float:
    import mxnet

    return (mxnet.nd.ones(4, ctx=mxnet.gpu()) * 2).sum().asscalar()


if __name__ == "__main__":
    total = globals()["on_" + sys.argv[1]]()
    if total != 8:
        sys.exit("The GPU computed 2 + 2 + 2 + 2 as {}, and not as 8.".format(total))
