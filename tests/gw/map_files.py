"""FITS sky maps for tests, and brute-force answers about them."""

import gzip
import io

import numpy as np
from astropy.io import fits
from astropy_healpix import HEALPix


def table_fits(columns, *, vector=1, gzipped=False, **header):
    formats = {"i": "K", "f": "D"}
    table = fits.BinTableHDU.from_columns(
        [
            fits.Column(
                name,
                f"{vector}{formats[values.dtype.kind]}",
                array=values.reshape(-1, vector) if vector > 1 else values,
            )
            for name, values in columns.items()
        ]
    )
    table.header.update(header)
    stream = io.BytesIO()
    table.writeto(stream)
    return gzip.compress(stream.getvalue(), 1) if gzipped else stream.getvalue()


def flat_fits(nested_columns, ordering="NESTED", **options):
    nside = round((len(next(iter(nested_columns.values()))) / 12) ** 0.5)
    columns = nested_columns
    if ordering == "RING":
        order = HEALPix(nside).ring_to_nested(np.arange(12 * nside**2))
        columns = {name: values[order] for name, values in columns.items()}
    return table_fits(columns, **{"ORDERING": ordering, "NSIDE": nside} | options)


def smooth_columns(blob, nside, distances=True):
    """A map in which no two pixels are alike, as from a fit rather than from multi-order tiles."""
    ra, dec = HEALPix(nside, order="nested").healpix_to_lonlat(np.arange(12 * nside**2))
    probability = blob.relative_density(ra.deg, dec.deg)
    columns = {"PROB": probability / probability.sum()}
    if distances:
        mu = 150 + 50 * np.sin(3 * ra.rad) * np.cos(dec.rad) + 30 * np.sin(4 * dec.rad)
        columns |= {"DISTMU": mu, "DISTSIGMA": mu / 4, "DISTNORM": 1 / (mu**2 * (1 + 1 / 16))}
    return columns


def flattened(multi_order, order):
    """The columns of a multi-order file at one nested order, no coarser than its finest."""
    table = fits.getdata(io.BytesIO(multi_order))
    orders = np.array([(int(uniq).bit_length() - 3) // 2 for uniq in table["UNIQ"]])
    starts = (table["UNIQ"] - 4 * 4**orders) * 4 ** (order - orders)
    rows = np.argsort(starts)
    rows = np.repeat(rows, 4 ** (order - orders[rows]))
    columns = {name: table[name][rows].astype(float) for name in table.names[1:]}
    return {"PROB": columns.pop("PROBDENSITY") * 4 * np.pi / len(rows)} | columns


def searched_probability(probability):
    order = np.argsort(-probability)
    levels = np.empty(len(order))
    levels[order] = np.cumsum(probability[order])
    return levels


def first_pixels(nside):
    """The first order-29 pixel in each nested pixel."""
    return np.arange(12 * nside**2) * (2**29 // nside) ** 2
