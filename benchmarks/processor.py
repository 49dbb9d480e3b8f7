"""What the libraries make of this processor, as JSON. speed.py runs it in the environment of the two sides."""

import json
import timeit

import numba
import numpy as np
import torch

SIDE = 1024


def multiply_rate() -> float:
    """Multiply-adds per second on one core, by the faster of numpy and torch."""
    square = np.ones((SIDE, SIDE), np.float32)
    times = []
    for matrix in (square, torch.tensor(square)):
        times += timeit.repeat(lambda matrix=matrix: matrix @ matrix, number=1, repeat=9)
    return SIDE**3 / min(times)


def numba_has_avx512() -> bool:
    """Read from the code that numba emits: only AVX-512 has this instruction for converting 64-bit integers."""
    convert = numba.njit("float64[::1](int64[::1])")(lambda whole: whole.astype(np.float64))
    (assembly,) = convert.inspect_asm().values()
    return "vcvtqq2pd" in assembly


if __name__ == "__main__":
    instructions = {
        "torch": torch.backends.cpu.get_cpu_capability(),
        "numba": "AVX512" if numba_has_avx512() else "AVX2 or older",
    }
    print(json.dumps({"instructions": instructions, "multiply_rate": multiply_rate()}))
