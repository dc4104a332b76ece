import torch  # noqa: F401

from ._C import twice

__all__ = ["twice"]
