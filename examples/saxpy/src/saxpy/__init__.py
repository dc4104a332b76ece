"""Computes a * x + y on a GPU."""

from array import array
from collections.abc import Iterable

from . import _native
from ._native import count_gpus

__all__ = ["count_gpus", "saxpy"]


def saxpy(a: float, x: Iterable[float], y: Iterable[float]) -> list[float]:
    """Returns a * x + y, in single precision. Raises RuntimeError if no GPU can run the kernel."""
    return array("f", _native.saxpy(a, array("f", x).tobytes(), array("f", y).tobytes())).tolist()
