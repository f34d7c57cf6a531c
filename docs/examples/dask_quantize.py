"""Maps a kernel over a Dask array. The kernel pickles, and each worker compiles it once."""

import os
from pathlib import Path
from typing import Any

import dask.array as da
import ml_dtypes
import numpy as np
from distributed import Client
from numpy.typing import NDArray

import kernelc


def quantize_block(block: NDArray[np.float32], kernel: kernelc.Kernel) -> NDArray[Any]:
    result = np.empty(block.shape, ml_dtypes.bfloat16)
    kernel(np.ascontiguousarray(block), result, 0.5)
    return result


def main() -> None:
    kernel = kernelc.load(Path(__file__).with_name("quantize.kc")).quantize
    values = np.random.default_rng(0).standard_normal((512, 512), np.float32)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        blocks = da.from_array(values, chunks=128)
        meta = np.empty((0, 0), ml_dtypes.bfloat16)
        result = blocks.map_blocks(quantize_block, kernel, meta=meta).compute()
        is_remote = os.getpid() not in client.run(os.getpid).values()
    assert np.array_equal(result, (values * 0.5).astype(ml_dtypes.bfloat16))
    print(f"quantised {result.size} values in worker processes: {is_remote}")


if __name__ == "__main__":
    main()
