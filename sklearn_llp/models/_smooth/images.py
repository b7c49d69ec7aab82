"""Describing an image by the edges and the colours in each cell of a coarse grid.

A small shift changes most pixels, but hardly these, so images that look alike become neighbours.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp.models._smooth.design import measure_column

#: The cells along a side of the grid, and the pixels to which a longer side is first reduced.
_N_CELLS, _N_PIXELS = 6, 32
#: The directions of edges, evenly spread.
_N_ANGLES = 8
#: How much the colours vary, in standard deviations of the edges.
_COLOUR_SHARE = 0.3


@dataclass(eq=False)
class ImageDesign(Stored):
    """How images, (n, h, w) or (n, h, w, c), become linear terms."""

    shape: tuple[int, ...]
    #: The bounds and the mean of each channel.
    low: Array
    high: Array
    centre: Array
    colour_weight: float = 1.0
    #: The grid. Older files get the defaults, so they must not change.
    n_cells: int = 6
    n_pixels: int = 32
    n_angles: int = 8

    @classmethod
    def of(cls, sample: Array) -> Self:
        channels = _by_channel(sample).swapaxes(0, 1)
        pixels = (each.ravel()[:: 1 + 2 * (each.size // 10**6)] for each in channels)
        ranges = np.array([measure_column(each, np.ones(len(each))) for each in pixels])
        design = cls(sample.shape[1:], *ranges.T[:3])
        design.n_cells, design.n_pixels, design.n_angles = _N_CELLS, _N_PIXELS, _N_ANGLES
        edges, colours = (part.var(axis=0).sum() for part in design._parts(sample))
        if edges > 0 and colours > 0:
            design.colour_weight = float(_COLOUR_SHARE * np.sqrt(edges / colours))
        return design

    @property
    def width(self) -> int:
        n_cells = min(self.shape[0], self.n_cells) * min(self.shape[1], self.n_cells)
        return n_cells * (self.n_angles + len(self.low))

    def features(self, images: Array) -> Array:
        edges, colours = self._parts(images)
        return np.hstack([edges, self.colour_weight * colours], dtype=float)

    def _parts(self, images: Array) -> tuple[Array, Array]:
        low, high, centre = (each[:, None, None] for each in (self.low, self.high, self.centre))
        pixels = np.clip(_by_channel(images), low, high)
        pixels -= centre
        pixels /= np.where(high > low, high - low, 1)
        pixels = np.nan_to_num(pixels.astype(np.float32, order="C"), copy=False)
        pixels = _pooled(pixels, self.n_pixels)
        colours = _pooled(pixels, self.n_cells).reshape(len(pixels), -1)

        grey = np.pad(pixels.mean(axis=1), [(0, 0), (1, 1), (1, 1)], mode="edge")
        down, right = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
        # A gradient counts towards the directions that are within 45° of it.
        least = np.sqrt((down**2 + right**2) / 2)
        angles = np.arange(self.n_angles, dtype=np.float32) * np.float32(2 * np.pi / self.n_angles)
        along = (np.cos(angle) * right + np.sin(angle) * down - least for angle in angles)
        edges = np.hstack([_pooled(np.maximum(each, 0), self.n_cells) for each in along])
        return normalize(np.sqrt(edges).reshape(len(edges), -1)), colours


def _by_channel(images: Array) -> Array:
    return images[:, None] if images.ndim == 3 else np.moveaxis(images, 3, 1)


def _pooled(maps: Array, most: int) -> Array:
    """Shrink the last two axes to `most` at most, by averages over overlapping windows."""
    for _ in range(2):
        if (length := maps.shape[-1]) > most:
            gaps = (np.arange(length)[:, None] + 0.5) * most / length - (np.arange(most) + 0.5)
            windows = normalize(np.maximum(1 - np.abs(gaps), 0), "l1", axis=0).astype(np.float32)
            maps = (maps.reshape(-1, length) @ windows).reshape(*maps.shape[:-1], most)
        maps = maps.swapaxes(-1, -2)
    return maps
