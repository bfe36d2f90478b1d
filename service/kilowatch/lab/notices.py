"""Generated sky maps, and the notices that carry them."""

import base64
import io
import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from kilowatch.arrays import Floats, Ints
from kilowatch.gw.distance import sightlines
from kilowatch.gw.notices import RETRACTION
from kilowatch.times import assume_utc

_FIRST_ORDER, _REFINEMENTS = 4, 5


@dataclass(frozen=True)
class Blob:
    """A Gaussian localization. Its 90% region covers about 14.5 x length x width."""

    ra_deg: float
    dec_deg: float
    length_deg: float = 2  # standard deviation, east to west
    width_deg: float = 2  # north to south
    bend_per_deg: float = 0  # curvature, which makes a banana of it
    distance_mpc: float | None = 100  # the mean; None leaves out the distance layers
    distance_err_mpc: float = 20

    def relative_density(self, ra_deg: Floats, dec_deg: Floats) -> Floats:
        """1 at the centre."""
        ra, dec = np.radians(ra_deg - self.ra_deg), np.radians(dec_deg)
        tilt = np.radians(self.dec_deg)
        # Rotate the centre to longitude and latitude 0.
        x, y, z = np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)
        x, z = x * np.cos(tilt) + z * np.sin(tilt), z * np.cos(tilt) - x * np.sin(tilt)
        east, north = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        north -= self.bend_per_deg * east**2 / 2
        density: Floats = np.exp(
            -((east / self.length_deg) ** 2 + (north / self.width_deg) ** 2) / 2
        )
        return density


def _tiles(blob: Blob) -> tuple[Ints, Floats]:
    """UNIQ and PROBDENSITY. As in BAYESTAR, each round splits the most probable tiles."""
    from astropy_healpix import healpix_to_lonlat

    pixels = np.arange(12 * 4**_FIRST_ORDER)
    uniq, densities, total = [], [], 0.0
    for order in range(_FIRST_ORDER, _FIRST_ORDER + _REFINEMENTS + 1):
        ra, dec = healpix_to_lonlat(pixels, 1 << order, order="nested")
        density = blob.relative_density(ra.deg, dec.deg)
        split_count = len(pixels) // 4 if order < _FIRST_ORDER + _REFINEMENTS else 0
        split, kept = np.split(np.argsort(-density, kind="stable"), [split_count])
        uniq.append(4 * 4**order + pixels[kept])
        densities.append(density[kept])
        total += density[kept].sum() * np.pi / (3 * 4**order)
        pixels = (4 * pixels[split, None] + np.arange(4)).ravel()
    return np.concatenate(uniq), np.concatenate(densities) / total


def _distance_layers(mean_mpc: float, std_mpc: float) -> dict[str, float]:
    """The parameters of the line of sight that has this mean and deviation."""
    z = np.geomspace(1, 1000, 2000) - 11
    unit = sightlines(z, np.ones_like(z))
    ratios = unit["mean_mpc"] / unit["std_mpc"]
    best = float(np.interp(mean_mpc / std_mpc, ratios, z))
    sigma = mean_mpc / float(np.interp(best, z, unit["mean_mpc"]))
    r, step = np.linspace(0, mean_mpc + 10 * std_mpc, 10_000, retstep=True)
    normal = np.exp(-((r / sigma - best) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))
    return {"DISTMU": best * sigma, "DISTSIGMA": sigma, "DISTNORM": 1 / (r**2 @ normal * step)}


def skymap_fits(blob: Blob, name: str | None = None, time: datetime | None = None) -> bytes:
    """A multi-order FITS map; `name` and `time` go into its header."""
    from astropy.io import fits

    uniq, density = _tiles(blob)
    layers = _distance_layers(blob.distance_mpc, blob.distance_err_mpc) if blob.distance_mpc else {}
    columns = {"UNIQ": uniq, "PROBDENSITY": density}
    columns |= {layer: np.full(len(uniq), value) for layer, value in layers.items()}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(key, "K" if key == "UNIQ" else "D", array=v) for key, v in columns.items()]
    )
    table.header.update(PIXTYPE="HEALPIX", ORDERING="NUNIQ", COORDSYS="C", CREATOR="simulation")
    if name:
        table.header["OBJECT"] = name
    if time:
        table.header["DATE-OBS"] = _iso(time).removesuffix("Z")
    stream = io.BytesIO()
    table.writeto(stream)
    return stream.getvalue()


def _iso(time: datetime) -> str:
    return assume_utc(time).isoformat().replace("+00:00", "Z")


def notice_record(
    event_id: str,
    alert_type: str,
    created: datetime,
    merger: datetime | None = None,
    skymap: bytes | None = None,
    **event_fields: Any,
) -> dict[str, Any]:
    """A notice of a significant neutron-star merger, unless `event_fields` say otherwise."""
    event = {
        "time": _iso(merger or created),
        "far": 1e-12,
        "significant": True,
        "classification": {"BNS": 0.97, "NSBH": 0.02, "BBH": 0.0, "Terrestrial": 0.01},
        "properties": {"HasNS": 1.0, "HasRemnant": 0.98, "HasMassGap": 0.0},
        "skymap": skymap,
    }
    return {
        "alert_type": alert_type,
        "time_created": _iso(created),
        "superevent_id": event_id,
        "event": None if alert_type == RETRACTION else event | event_fields,
        "external_coinc": None,
    }


def as_json(record: dict[str, Any]) -> bytes:
    """As GCN sends it."""
    return json.dumps(record, default=lambda fits: base64.b64encode(fits).decode()).encode()
