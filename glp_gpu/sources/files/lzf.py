"""LZF decompression. h5py's own runs under its global lock, and so on one core."""

import numpy as np

from glp_gpu.backends.cpu.jit import kernel
from glp_gpu.common.arrays import HostArray


@kernel
def _expand(packed: HostArray, out: HostArray) -> int:
    """The number of bytes written, or -1 if the stream leads outside either array."""
    read, written = 0, 0
    while read < packed.size:
        control = int(packed[read])
        read += 1
        if control < 32:
            length = control + 1
            if read + length > packed.size or written + length > out.size:
                return -1
            for step in range(length):
                out[np.uint64(written + step)] = packed[np.uint64(read + step)]
            read += length
        else:
            length = (control >> 5) + 2
            if length == 9 and read < packed.size:
                length += int(packed[read])
                read += 1
            if read == packed.size:
                return -1
            match = written - ((control & 31) << 8) - int(packed[read]) - 1
            read += 1
            if match < 0 or written + length > out.size:
                return -1
            for step in range(length):  # Byte by byte: a match may overlap its own output.
                out[np.uint64(written + step)] = out[np.uint64(match + step)]
        written += length
    return written


def lzf_decompress(packed: HostArray, size: int) -> HostArray:
    out = np.empty(size, np.uint8)
    if _expand(packed, out) != size:
        raise ValueError("invalid LZF data")
    return out
