"""A matrix laid out for products with few rows.

OpenBLAS copies the matrix of a large product into a layout of its own, at every call. With few
rows, that takes several times as long as the arithmetic. A small product it does in place. So the
matrix is kept as narrow tiles, and a product with it is many small ones, in one call of NumPy.
"""

import math

import numpy as np

from ptb.backends.threads import CORES, in_parallel, shares

TILE = 64  # columns
SMALL_PRODUCT = 1_000_000  # multiplications, up to which OpenBLAS copies nothing
WORTH_A_THREAD = 6_000_000  # multiplications
LEAST_ROWS = 8  # with fewer, the time goes to reading the matrix
CACHED_FLOATS = 2**17


class TiledMatrix:
    def __init__(self, *blocks: np.ndarray) -> None:
        """Of the blocks, one above the other."""
        self.height, self.width = sum(map(len, blocks)), blocks[0].shape[1]
        self.tile = min(TILE, self.width)
        self.tiles = _aligned_zeros((-(-self.width // self.tile), self.height, self.tile))
        for number, tile in enumerate(self.tiles):
            columns = slice(number * self.tile, (number + 1) * self.tile)
            part = np.concatenate([block[:, columns] for block in blocks])
            tile[:, : part.shape[1]] = part
        self._most_rows = max(SMALL_PRODUCT // (self.height * self.tile), LEAST_ROWS)

    def multiply(self, x: np.ndarray) -> np.ndarray:
        """`x @ matrix`, for `[rows, height]` x."""
        result = np.empty((len(x), len(self.tiles), self.tile), np.float32)
        tiles = self.shares(len(x))
        if len(tiles) == 1:
            self._fill(x, self.tiles, result)
        else:
            in_parallel(lambda share: self._fill(x, self.tiles[share], result[:, share]), tiles)
        return result.reshape(len(x), -1)[:, : self.width]

    def multiply_by_tiles(self, x: np.ndarray, tiles: slice) -> np.ndarray:
        """Those tiles' columns of `x @ matrix`."""
        result = np.empty((len(x), tiles.stop - tiles.start, self.tile), np.float32)
        self._fill(x, self.tiles[tiles], result)
        return result.reshape(len(x), -1)[:, : self.width - tiles.start * self.tile]

    def shares(self, rows: int) -> list[slice]:
        """The tiles of each thread that a product with so many rows is worth."""
        threads = max(rows, LEAST_ROWS) * self.tiles.size // WORTH_A_THREAD
        if threads < 2:
            return [slice(0, len(self.tiles))]
        return shares(len(self.tiles), min(threads, CORES))

    def _fill(self, x: np.ndarray, tiles: np.ndarray, result: np.ndarray) -> None:
        if len(x) <= self._most_rows:
            np.matmul(x, tiles, out=result.swapaxes(0, 1))
            return
        # A few tiles stay in the cache while all the rows pass them.
        groups = shares(len(tiles), math.ceil(tiles.size / CACHED_FLOATS))
        blocks = shares(len(x), math.ceil(len(x) / self._most_rows))
        for group in groups:
            for rows in blocks:
                np.matmul(x[rows], tiles[group], out=result[rows, group].swapaxes(0, 1))


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Starting on a line of the cache, which NumPy does not promise."""
    buffer = np.zeros(math.prod(shape) + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + math.prod(shape)].reshape(shape)
