"""What the tests of tiles and of the standard products share."""

import numpy as np

from harness import POISON, kernelc


def small(rng, type, *shape, limit=3):
    """Integers whose sums are exact in any order and on any matrix unit."""
    return rng.integers(-limit, limit, shape, endpoint=True).astype(kernelc.dtype(type))


def sum_type(type):
    return "i32" if type == "i8" else "f32"


def poison(type, *shape):
    dtype = kernelc.dtype(type)
    return np.full((*shape, dtype.itemsize), POISON, np.uint8).view(dtype).reshape(shape)


def is_real_gpu(runner):
    return runner.device.info.is_gpu and runner.device.info.description != "PTX simulator"
