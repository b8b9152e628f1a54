"""Packed frames, which carry the stream of ordinary frames in compressed blocks."""

import sys

from .._errors import LinkError
from .frames import Type, frame

_BLOCK_BYTES = 128 << 10


class Zstd:
    """Zstandard, from the standard library or its backport. Making one may raise ImportError."""

    def __init__(self) -> None:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        self._zstd = zstd

    def pack(self, data: bytes) -> bytes:
        """Return data as Packed frames."""
        view = memoryview(data)
        return b"".join(
            frame(Type.PACKED, self._zstd.compress(view[at : at + _BLOCK_BYTES], level=1))
            for at in range(0, len(data), _BLOCK_BYTES)
        )

    def unpack(self, block: bytes) -> bytes:
        """Return what a Packed frame's payload holds."""
        decompressor = self._zstd.ZstdDecompressor()
        try:
            data: bytes = decompressor.decompress(block, _BLOCK_BYTES + 1)
        except self._zstd.ZstdError as error:
            raise LinkError(f"a compressed block is damaged: {error}") from error
        if len(data) > _BLOCK_BYTES or not decompressor.eof or decompressor.unused_data:
            raise LinkError(f"a compressed block is not one frame of up to {_BLOCK_BYTES} bytes")
        return data
