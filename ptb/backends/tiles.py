"""A matrix laid out for products with few rows.

OpenBLAS copies the matrix of a large product into a layout of its own, at every call. With few
rows, that takes several times as long as the arithmetic. A small product it does in place. So the
matrix is kept as narrow tiles, and a product with it is many small ones, in one call of NumPy.
"""

import math
from functools import cached_property

import numpy as np

from ptb.backends.threads import CORES, in_parallel, shares

TILE = 64  # columns
SMALL_PRODUCT = 1_000_000  # multiplications, up to which OpenBLAS copies nothing
WORTH_A_THREAD = 8_000_000  # multiplications
THREADED_BY_BLAS = 400_000  # weights, from which OpenBLAS divides a product with one row
LEAST_ROWS = 8  # with fewer, the time goes to reading the matrix
CACHED_FLOATS = 3 * 2**16


class TiledMatrix:
    """A bias, if there is one, is a last row of the tiles, which saves a pass over the result."""

    def __init__(self, matrix: np.ndarray, bias: np.ndarray | None = None) -> None:
        self._matrix, self._bias = matrix, bias
        self.height, self.width = len(matrix) + (bias is not None), matrix.shape[1]
        self.tile = min(TILE, self.width)
        self._most_rows = max(SMALL_PRODUCT // (self.height * self.tile), LEAST_ROWS)

    @cached_property
    def tiles(self) -> np.ndarray:
        tiles = _aligned_zeros((-(-self.width // self.tile), self.height, self.tile))
        for number, tile in enumerate(tiles):
            columns = slice(number * self.tile, (number + 1) * self.tile)
            part = self._matrix[:, columns]
            tile[: len(part), : part.shape[1]] = part
            if self._bias is not None:
                tile[-1, : part.shape[1]] = self._bias[columns]
        return tiles

    def multiply(self, x: np.ndarray) -> np.ndarray:
        """`x @ matrix + bias`."""
        if len(x) == 1:
            return self._multiply_one_row(x)
        x = self.operand(x)
        result = np.empty((len(x), len(self.tiles), self.tile), np.float32)
        in_parallel(
            lambda share: self._fill(x, self.tiles[share], result[:, share]), self.shares(len(x))
        )
        return result.reshape(len(x), -1)[:, : self.width]

    def operand(self, x: np.ndarray) -> np.ndarray:
        """With a column of ones, if the tiles have a bias for it to meet."""
        if self._bias is None:
            return x
        wider = np.ones((len(x), self.height), np.float32)
        wider[:, :-1] = x
        return wider

    def multiply_by_tiles(self, x: np.ndarray, tiles: slice) -> np.ndarray:
        """Those tiles' columns of the product, for x from `operand`."""
        result = np.empty((len(x), tiles.stop - tiles.start, self.tile), np.float32)
        self._fill(x, self.tiles[tiles], result)
        return result.reshape(len(x), -1)[:, : self.width - tiles.start * self.tile]

    def shares(self, rows: int) -> list[slice]:
        """The tiles of each thread that a product with so many rows is worth."""
        threads = max(rows, LEAST_ROWS) * self.tiles.size // WORTH_A_THREAD
        if threads < 2:
            return [slice(0, len(self.tiles))]
        return shares(len(self.tiles), min(threads, CORES))

    def _multiply_one_row(self, x: np.ndarray) -> np.ndarray:
        """OpenBLAS copies nothing for this, and its threads wake sooner than ours."""
        matrix = self._matrix
        if matrix.size < THREADED_BY_BLAS:
            result: np.ndarray = x @ matrix
        else:
            # Shares of whole vectors round alike, so the result does not depend on the threads.
            whole = self.width // 128 * 128
            result = np.concatenate([x @ matrix[:, :whole], x @ matrix[:, whole:]], axis=1)
        return result if self._bias is None else result + self._bias

    def _fill(self, x: np.ndarray, tiles: np.ndarray, result: np.ndarray) -> None:
        if len(x) <= self._most_rows:
            np.matmul(x, tiles, out=result.swapaxes(0, 1))
            return
        # A few tiles stay in the cache while all the rows pass them, in blocks. Each call of NumPy
        # may have to wait for Python's lock, so all the blocks go in one.
        size = math.ceil(len(x) / math.ceil(len(x) / self._most_rows))
        whole = len(x) // size * size
        blocks = x[:whole].reshape(-1, 1, size, self.height)
        results = result[:whole].reshape(-1, size, len(tiles), self.tile, copy=False)
        for group in shares(len(tiles), math.ceil(tiles.size / CACHED_FLOATS)):
            np.matmul(blocks, tiles[group], out=results[:, :, group].swapaxes(1, 2))
        if whole < len(x):
            self._fill(x[whole:], tiles, result[whole:])


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Starting on a line of the cache, which NumPy does not promise."""
    buffer = np.zeros(math.prod(shape) + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + math.prod(shape)].reshape(shape)
