"""A localization in the compact form that workers hold, and what it says of a position."""

import importlib
import math
import struct
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import cramjam
import msgspec
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kilowatch.arrays import Floats, Floats32, Ints, Records, kernel
from kilowatch.errors import BadInputError
from kilowatch.gw.distance import SIGHTLINE, VOLUME_LEVELS, log_volume_density
from kilowatch.gw.tiles import MAX_ORDER, Tiling, tile_at

FORMAT_VERSION = 1
DEG2_PER_SR = (180 / math.pi) ** 2
NO_PIXEL = -1

# Tiles of one density share a shade. Shades are numbered from the densest; the last is empty sky.
SHADE = np.dtype([("credible_level", "<f4"), ("density_per_sr", "<f4"), ("area_sr", "<f4")])

_MAGIC = b"KWSM"
_HEADER = struct.Struct("<4sHI")  # magic, version, CRC-32 of the rest
_TILING_TYPES: tuple[DTypeLike, ...] = ("<i8", "u1", "<i4")
_STORED_TYPES = (*_TILING_TYPES, "<u2", SHADE, *_TILING_TYPES, SIGHTLINE, "<f4")


def import_map_libraries() -> None:
    """Ahead of the first notice, which would wait most of a second for them."""
    for name in ("astropy.io.fits", "astropy_healpix"):
        importlib.import_module(name)


def pixels_at(ra_deg: ArrayLike, dec_deg: ArrayLike) -> Ints:
    """Nested HEALPix indices at order 29; NO_PIXEL for what is not a position."""
    from astropy import units
    from astropy_healpix import lonlat_to_healpix

    ra, dec = np.asarray(ra_deg, np.float64), np.asarray(dec_deg, np.float64)
    valid = np.isfinite(ra) & (np.abs(dec) <= 90)
    lon = np.radians(np.where(valid, ra, 0) % 360) << units.rad
    lat = np.radians(np.where(valid, dec, 0)) << units.rad
    return np.where(valid, lonlat_to_healpix(lon, lat, 1 << MAX_ORDER, order="nested"), NO_PIXEL)


def positions_of(pixels: Ints) -> tuple[Floats, Floats]:
    """Right ascension and declination, in degrees, of order-29 pixels."""
    from astropy_healpix import healpix_to_lonlat

    ra, dec = healpix_to_lonlat(pixels, 1 << MAX_ORDER, order="nested")
    return ra.deg, dec.deg


class Location(NamedTuple):
    """What a map says of some positions. Everything is NaN at NO_PIXEL."""

    credible_level: Floats  # searched probability, 0 to 1; small is good
    density_per_sr: Floats
    distance_mpc: Floats  # mean along the line of sight; NaN where the map has none
    distance_err_mpc: Floats  # its standard deviation


@kernel
def _locate(
    sky_tiling: Tiling,
    tile_shades: NDArray[np.uint16],
    shades: Records,
    distance_tiling: Tiling,
    sightlines: Records,
    pixels: Ints,
    table: Floats,
) -> None:
    for index in range(len(pixels)):
        shade = shades[tile_shades[tile_at(sky_tiling, max(pixels[index], 0))]]
        line = sightlines[tile_at(distance_tiling, max(pixels[index], 0))]
        found = shade.credible_level, shade.density_per_sr, line.mean_mpc, line.std_mpc
        for field in range(len(found)):
            table[index, field] = np.nan if pixels[index] < 0 else found[field]


@dataclass(frozen=True, eq=False, repr=False)
class SkyMap:
    """Probability and distance, each on a multi-order tiling of its own."""

    sky_tiling: Tiling
    tile_shades: NDArray[np.uint16]
    shades: Records
    distance_tiling: Tiling
    sightlines: Records  # a single one, of NaN, in a map without distances
    volume_thresholds: Floats32  # for VOLUME_LEVELS
    volume_step_mpc: float  # ligo.skymap rounds a distance down to this grid; so do we, to agree
    distance_mpc: float  # mean over the whole sky; NaN without distances
    distance_err_mpc: float

    def locate(self, pixels: Ints) -> Location:
        table = np.empty((pixels.size, len(Location._fields)))
        self.locate_into(pixels.reshape(-1), table)
        return Location(*table.T.reshape(len(Location._fields), *pixels.shape))

    def locate_into(self, pixels: Ints, table: Floats) -> None:
        """A row of Location's fields for each pixel."""
        sky, distance = self.sky_tiling, self.distance_tiling
        _locate(sky, self.tile_shades, self.shades, distance, self.sightlines, pixels, table)

    def credible_level_3d(self, pixels: Ints, distance_mpc: Floats) -> Floats:
        """Searched probability in volume. NaN where the map or the caller has no distance."""
        log_density = log_volume_density(
            self.sightlines.take(self.distance_tiling.find(np.maximum(pixels, 0))),
            self.locate(pixels).density_per_sr,
            np.floor(distance_mpc / self.volume_step_mpc) * self.volume_step_mpc,
        )
        levels: Floats = np.interp(log_density, self.volume_thresholds, VOLUME_LEVELS)
        return levels

    def region(self, level: float) -> Ints:
        """Edges [start, stop, start, ...] of the pixels whose credible level is at most `level`."""
        inside = (self.shades["credible_level"].astype(np.float64) <= level)[self.tile_shades]
        return self.sky_tiling.edges()[np.diff(inside, prepend=False, append=False)]

    def area_deg2(self, level: float) -> float:
        """The smallest area that holds this probability."""
        filled = self.shades[:-1]
        area_sr = np.append(0.0, filled["area_sr"])
        probability = np.cumsum(area_sr * np.append(0.0, filled["density_per_sr"]))
        return float(np.interp(level, probability, np.cumsum(area_sr))) * DEG2_PER_SR

    def sample_pixels(self, count: int) -> Ints:
        """Pixels at evenly spaced quantiles of the probability, in nested order."""
        edges = self.sky_tiling.edges()
        sizes = np.diff(edges)
        mass = self.shades["density_per_sr"][self.tile_shades] * sizes
        cumulative = np.cumsum(mass)
        quantiles = (np.arange(count) + 0.5) * (cumulative[-1] / max(count, 1))
        tile = cumulative.searchsorted(quantiles)
        from_end = (cumulative[tile] - quantiles) / mass[tile] * sizes[tile]
        pixels: Ints = np.maximum(edges[tile + 1] - 1 - from_end.astype(np.int64), edges[tile])
        return pixels

    def sample_positions(self, count: int) -> tuple[Floats, Floats]:
        """Right ascensions and declinations, in degrees, that stand for equal probabilities."""
        return positions_of(self.sample_pixels(count))

    def _arrays(self) -> tuple[Records, ...]:
        return (
            *self.sky_tiling,
            self.tile_shades,
            self.shades,
            *self.distance_tiling,
            self.sightlines,
            self.volume_thresholds,
        )

    @property
    def size_bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays())

    def to_bytes(self) -> bytes:
        arrays = [array.tobytes() for array in self._arrays()]
        numbers = self.volume_step_mpc, self.distance_mpc, self.distance_err_mpc
        packed = msgspec.msgpack.encode((arrays, numbers))
        body = bytes(cramjam.lz4.compress_block(packed))
        return _HEADER.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "SkyMap":
        if len(data) < _HEADER.size or not data.startswith(_MAGIC):
            raise BadInputError("this is not a stored sky map")
        _, version, checksum = _HEADER.unpack_from(data)
        if version != FORMAT_VERSION:
            raise BadInputError(
                f"the stored sky map has format {version}; this release reads {FORMAT_VERSION}"
            )
        body = data[_HEADER.size :]
        if not body or zlib.crc32(body) != checksum:
            raise BadInputError("the stored sky map is damaged: its checksum is wrong")
        buffers, numbers = msgspec.msgpack.decode(
            memoryview(cramjam.lz4.decompress_block(body)), type=tuple[list[bytes], list[float]]
        )
        arrays: list[Records] = [
            np.frombuffer(buffer, dtype)
            for buffer, dtype in zip(buffers, _STORED_TYPES, strict=True)
        ]
        sky, distance = Tiling(*arrays[:3]), Tiling(*arrays[5:8])
        return cls(sky, arrays[3], arrays[4], distance, arrays[8], arrays[9], *numbers)
