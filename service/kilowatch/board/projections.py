"""Equal-area projections of the sky as seen from inside: x grows to the west, y to the north."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kilowatch.arrays import Floats


def unit_vectors(ra_deg: ArrayLike, dec_deg: ArrayLike) -> Floats:
    """The last axis holds x, y and z."""
    ra, dec = np.broadcast_arrays(np.radians(ra_deg), np.radians(dec_deg))
    return np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=-1)


def angles_deg(vectors: Floats) -> tuple[Floats, Floats]:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


@dataclass(frozen=True)
class Lambert:
    """Lambert's azimuthal projection. It has no seam, and a pole is a place like any other."""

    ra_deg: float
    dec_deg: float

    def _axes(self) -> Floats:
        """West, north and outward at the centre."""
        ra, dec = self.ra_deg, self.dec_deg
        return unit_vectors([ra - 90, ra, ra], [0, dec + 90, dec])

    def to_plane(self, ra_deg: ArrayLike, dec_deg: ArrayLike) -> tuple[Floats, Floats]:
        west, north, out = np.moveaxis(unit_vectors(ra_deg, dec_deg) @ self._axes().T, -1, 0)
        # The chord to the centre is the radius. Scaling by 1 / (1 + out) fails at the antipode.
        radius, angle = np.hypot(np.hypot(west, north), 1 - out), np.arctan2(north, west)
        return radius * np.cos(angle), radius * np.sin(angle)

    def to_sky(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        squared = x**2 + y**2
        scale = np.sqrt(np.maximum(1 - squared / 4, 0))
        return angles_deg(np.stack([scale * x, scale * y, 1 - squared / 2], -1) @ self._axes())


class Hammer:
    """The whole sky, with 12h in the middle: Lambert's hemisphere, stretched to twice its width."""

    HALF_HEIGHT = float(np.sqrt(2))
    _HEMISPHERE = Lambert(180, 0)

    def to_plane(self, ra_deg: ArrayLike, dec_deg: ArrayLike) -> tuple[Floats, Floats]:
        x, y = self._HEMISPHERE.to_plane(90 + np.asarray(ra_deg, np.float64) / 2, dec_deg)
        return 2 * x, y

    def to_sky(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """A point beyond the rim stands for the rim, so that contours run up to it."""
        beyond = np.maximum(np.hypot(x / 2, y) / self.HALF_HEIGHT * (1 + 1e-9), 1)
        ra, dec = self._HEMISPHERE.to_sky(x / 2 / beyond, y / beyond)
        return 2 * (ra - 90), dec


@dataclass(frozen=True)
class View:
    """A rectangle around a projection's centre. Its shares run from 0 at top left to 1."""

    projection: Lambert | Hammer
    half_width: float
    half_height: float

    def to_shares(self, ra_deg: ArrayLike, dec_deg: ArrayLike) -> tuple[Floats, Floats]:
        x, y = self.projection.to_plane(ra_deg, dec_deg)
        return (1 + x / self.half_width) / 2, (1 - y / self.half_height) / 2

    def to_sky(self, across: Floats, down: Floats) -> tuple[Floats, Floats]:
        x, y = (2 * across - 1) * self.half_width, (1 - 2 * down) * self.half_height
        return self.projection.to_sky(x, y)

    @property
    def is_whole_sky(self) -> bool:
        return isinstance(self.projection, Hammer)


WHOLE_SKY = View(Hammer(), 2 * Hammer.HALF_HEIGHT, Hammer.HALF_HEIGHT)
