"""Finds each position's host: the catalogue galaxy at the smallest projected separation."""

import math
import sys

import numpy as np

from kilowatch.arrays import Bools, Floats, Ints, indices_in_spans
from kilowatch.errors import BadInputError
from kilowatch.gw.host_table import Galaxies, read_galaxies
from kilowatch.records import Host
from kilowatch.settings import HostSettings

_ARCSEC_PER_RAD = 3600 * 180 / math.pi
_SAME_GALAXY_RAD = 3 / _ARCSEC_PER_RAD
_KEYS_PER_ZONE = 8  # wider than x plus or minus any search radius


def _separation_rad(ra1: Floats, dec1: Floats, ra2: Floats, dec2: Floats) -> Floats:
    """The haversine formula, from degrees."""
    along = np.sin(np.radians(ra1 - ra2) / 2) ** 2 * np.cos(np.radians([dec1, dec2])).prod(axis=0)
    haversine = np.sin(np.radians(dec1 - dec2) / 2) ** 2 + along
    separation: Floats = 2 * np.arcsin(np.sqrt(np.minimum(haversine, 1)))
    return separation


def _x_and_z(ra_deg: Floats, dec_deg: Floats) -> tuple[Floats, Floats]:
    dec = np.radians(dec_deg)
    return np.cos(dec) * np.cos(np.radians(ra_deg)), np.sin(dec)


class HostCatalogue:
    """Galaxies sorted by zone of their unit vector's z, then by its x.

    A zone is as high as a search is wide, so a search is two ranges of that order. Unit vectors
    leave no seam at right ascension 0 and no trouble at the poles.
    """

    def __init__(self, galaxies: Galaxies, settings: HostSettings) -> None:
        self._radius_rad = min(settings.max_separation_arcsec / _ARCSEC_PER_RAD, 2)
        self._max_separation_kpc = settings.max_separation_kpc
        known = np.isfinite(galaxies.ra_deg + galaxies.dec_deg + galaxies.redshift)
        far_enough = galaxies.distance_mpc >= settings.min_distance_mpc
        rows = np.flatnonzero(known & far_enough & np.isfinite(galaxies.distance_mpc))
        x, z = _x_and_z(galaxies.ra_deg[rows], galaxies.dec_deg[rows])
        keys = self._zone(z) * _KEYS_PER_ZONE + x
        order = np.argsort(keys, kind="stable")
        self._keys, self._rows = keys[order], rows[order].astype(np.int32)
        self._ra_deg, self._dec_deg = galaxies.ra_deg[self._rows], galaxies.dec_deg[self._rows]
        self._distance_mpc = galaxies.distance_mpc[self._rows].astype(np.float32)
        self._redshift = galaxies.redshift[self._rows].astype(np.float32)
        self._names = galaxies.names
        if galaxies.names:
            self._disable_nameless_copies(np.diff(galaxies.names.offsets)[self._rows] > 0)

    def _disable_nameless_copies(self, is_named: Bools) -> None:
        """A merged catalogue lists some galaxies twice. The smaller distance would always win."""
        nameless = np.flatnonzero(~is_named)
        ra, dec = self._ra_deg[nameless], self._dec_deg[nameless]
        rows, others = self._neighbours(ra, dec, min(_SAME_GALAXY_RAD, self._radius_rad))
        angle = _separation_rad(ra[rows], dec[rows], self._ra_deg[others], self._dec_deg[others])
        copies = nameless[rows[is_named[others] & (angle <= _SAME_GALAXY_RAD)]]
        self._distance_mpc[copies] = np.nan

    @classmethod
    def load(cls, settings: HostSettings) -> "HostCatalogue":
        """Without a catalogue in the settings, one that matches nothing."""
        if settings.catalogue is None:
            none = np.empty(0)
            return cls(Galaxies(none, none, none, none, names=None), settings)
        catalogue = cls(read_galaxies(settings.catalogue, settings), settings)
        if arrow := sys.modules.get("pyarrow"):
            arrow.default_memory_pool().release_unused()  # 30 MB, after 300,000 rows
        if not len(catalogue):
            raise BadInputError(
                f"the galaxy catalogue {settings.catalogue} has no row with a position and a "
                f"distance of at least {settings.min_distance_mpc:g} Mpc (hosts.min_distance_mpc)"
            )
        return catalogue

    def __len__(self) -> int:
        return len(self._keys)

    def _zone(self, z: Floats) -> Floats:
        return np.floor(z / (2 * self._radius_rad))

    def _neighbours(self, ra_deg: Floats, dec_deg: Floats, radius_rad: float) -> tuple[Ints, Ints]:
        """Pairs of a position and a galaxy, among them all within a radius up to the search's."""
        x, z = _x_and_z(ra_deg, dec_deg)
        centres = self._zone(z - radius_rad) * _KEYS_PER_ZONE + x
        positions = np.argsort(centres)  # searches in order find the keys in the cache
        centres = np.append(centres[positions], centres[positions] + _KEYS_PER_ZONE)
        first = self._keys.searchsorted(centres - radius_rad)
        counts = self._keys.searchsorted(centres + radius_rad) - first
        return np.repeat(np.tile(positions, 2), counts), indices_in_spans(first, counts)

    def match(self, ra_deg: Floats, dec_deg: Floats) -> list[Host | None]:
        """A host, or None, for each position. NaN has none."""
        hosts: list[Host | None] = [None] * len(ra_deg)
        if not len(self):
            return hosts
        positions, galaxies = self._neighbours(ra_deg, dec_deg, self._radius_rad)
        angle = _separation_rad(
            ra_deg[positions], dec_deg[positions], self._ra_deg[galaxies], self._dec_deg[galaxies]
        )
        # The angular-diameter distance turns the angle into a length.
        kpc = angle * self._distance_mpc[galaxies] * 1000 / (1 + self._redshift[galaxies]) ** 2
        near = np.flatnonzero((angle <= self._radius_rad) & (kpc <= self._max_separation_kpc))
        near = near[np.argsort(kpc[near], kind="stable")]
        matched, first = np.unique(positions[near], return_index=True)
        best = near[first]
        galaxies = galaxies[best]
        columns = (
            self._ra_deg[galaxies].round(7),
            self._dec_deg[galaxies].round(7),
            self._distance_mpc[galaxies].astype(np.float64).round(3),
            self._redshift[galaxies].astype(np.float64).round(6),
            (angle[best] * _ARCSEC_PER_RAD).round(3),
            kpc[best].round(3),
        )
        listed = (column.tolist() for column in (matched, self._rows[galaxies], *columns))
        for position, row, ra, dec, *figures in zip(*listed, strict=True):
            name = self._names.get(row) if self._names else ""
            hosts[position] = Host(name or f"J{ra:08.4f}{dec:+08.4f}", ra, dec, *figures)
        return hosts
