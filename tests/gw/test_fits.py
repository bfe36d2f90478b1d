import csv
import gzip
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pytest

from kilowatch.errors import BadInputError
from kilowatch.gw.fits import read_skymap
from kilowatch.gw.skymap import pixels_at
from kilowatch.lab.notices import Blob, skymap_fits
from tests.gw.map_files import (
    first_pixels,
    flat_fits,
    flattened,
    searched_probability,
    smooth_columns,
    table_fits,
)

BLOB = Blob(30, 40, 12, 6)
UNIFORM = {"PROB": np.full(48, 1 / 48)}
BASE_TILES = {"UNIQ": np.arange(4, 16), "PROBDENSITY": np.full(12, 1 / (4 * np.pi))}


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def real_maps(test_data):
    paths = sorted((test_data / "data/skymaps").glob("*.fit*"))
    return {path.name: read_skymap(path.read_bytes()) for path in paths}


def test_real_maps_have_their_published_areas_distances_and_times(test_data, real_maps):
    index = rows(test_data / "data/skymaps/index.csv")
    assert len(index) == len(real_maps) > 20
    for row in index:
        skymap, _, time = real_maps[row["file"]]
        expected = [float(row[key] or "nan") for key in ("area50_deg2", "area90_deg2", "distmean")]
        found = [skymap.area_deg2(0.5), skymap.area_deg2(0.9), skymap.distance_mpc]
        np.testing.assert_allclose(found, expected, rtol=0.002, atol=0.06, err_msg=row["file"])
        assert (time.replace(tzinfo=None).isoformat() if time else "") == row["date_obs"]
        assert skymap.size_bytes < 1_000_000


def test_positions_agree_with_ligo_skymap(test_data, real_maps):
    reference = rows(test_data / "data/skymaps/reference.csv")
    assert len(reference) > 200
    for row in reference:
        skymap = real_maps[row.pop("map")].skymap
        given = {key: np.array([float(value or "nan")]) for key, value in row.items()}
        pixels = pixels_at(given["ra"], given["dec"])
        found = skymap.locate(pixels)
        np.testing.assert_allclose(found.credible_level, given["credible_level"], atol=1e-5)
        np.testing.assert_allclose(found.distance_mpc, given["distance_mpc"], rtol=1e-4)
        np.testing.assert_allclose(found.distance_err_mpc, given["distance_err_mpc"], rtol=1e-4)
        level_3d = skymap.credible_level_3d(pixels, given["test_distance_mpc"])
        np.testing.assert_allclose(level_3d, given["credible_level_3d"], atol=0.005)


def test_at2017gfo_lies_where_it_was_found(real_maps):
    found = real_maps["GW170817.fits.gz"].skymap.locate(pixels_at([197.450374], [-23.381495]))
    assert found.credible_level == pytest.approx([0.383], abs=0.0005)


def test_a_real_map_has_the_same_levels_flat_and_multi_order(real_maps):
    flat = real_maps["S190425z_bayestar.fits.gz"].skymap
    tiled = real_maps["S190425z_bayestar.multiorder.fits"].skymap
    pixels = first_pixels(256)
    np.testing.assert_allclose(flat.locate(pixels), tiled.locate(pixels), rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"ordering": "NESTED"},
        {"ordering": "RING", "gzipped": True},
        {"ordering": "RING", "vector": 1024},
    ],
)
def test_one_map_gives_the_same_answers_in_every_form(options):
    multi_order = skymap_fits(Blob(0, 90, 4, 4))  # round the pole, so that many densities tie
    columns = flattened(multi_order, 9)
    pixels = first_pixels(512)[::7]
    expected = read_skymap(multi_order).skymap.locate(pixels)
    found = read_skymap(flat_fits(columns, **options)).skymap.locate(pixels)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("nside", [1, 2, 16, 32, 64, 128])
def test_ring_and_nested_agree_with_brute_force_on_noise(nside):
    probability = np.random.default_rng(nside).uniform(0.5, 1.5, 12 * nside**2)
    columns = {"PROB": probability / probability.sum()}
    nested, ring = (read_skymap(flat_fits(columns, name)).skymap for name in ("NESTED", "RING"))
    found = ring.locate(first_pixels(nside))
    np.testing.assert_array_equal(found, nested.locate(first_pixels(nside)))
    np.testing.assert_allclose(found.density_per_sr * np.pi / 3 / nside**2, columns["PROB"], 1e-3)
    if nside > 1:  # there, each pixel is a plateau
        expected = searched_probability(columns["PROB"])
        np.testing.assert_allclose(found.credible_level, expected, atol=3e-4)


def test_a_large_smooth_map_is_read_in_little_memory_and_stays_right():
    columns = smooth_columns(Blob(100, 20, 30, 20), 512)
    data = flat_fits(columns, "RING")
    read_skymap(flat_fits(smooth_columns(BLOB, 128), "RING"))  # compiles
    tracemalloc.start()
    skymap = read_skymap(data).skymap
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 80e6 < len(data)
    assert skymap.size_bytes < 2e6
    found, levels = skymap.locate(first_pixels(512)), searched_probability(columns["PROB"])
    assert np.abs(found.credible_level - levels).max() < 0.002
    mean_mpc = columns["DISTMU"] * 19 / 17  # the closed form for sigma = mu / 4
    assert np.abs(found.distance_mpc / mean_mpc - 1)[levels < 0.98].max() < 0.015


def test_a_multi_order_map_of_many_tiles_stays_small():
    columns = smooth_columns(BLOB, 256)
    probability = columns.pop("PROB")
    tiles = {"UNIQ": 4 * 256**2 + np.arange(len(probability))}
    tiles["PROBDENSITY"] = probability * len(probability) / (4 * np.pi)
    skymap = read_skymap(table_fits(tiles | columns, ORDERING="NUNIQ")).skymap
    assert skymap.size_bytes < 2e6
    found = skymap.locate(first_pixels(256)).credible_level
    np.testing.assert_allclose(found, searched_probability(probability), atol=1e-3)


@pytest.mark.parametrize("pixel_count", [1, 40])
def test_an_even_error_box_is_inside_its_own_region(pixel_count):
    probability = np.zeros(12 * 16**2)
    probability[100 : 100 + pixel_count] = 1 / pixel_count
    skymap = read_skymap(flat_fits({"PROB": probability})).skymap
    levels = skymap.locate(first_pixels(16)).credible_level
    np.testing.assert_array_equal(levels, np.where(probability > 0, 0.5, 1))


def test_sky_that_a_map_leaves_out_has_no_probability():
    whole = smooth_columns(BLOB, 32)
    whole["PROB"][whole["PROB"] < 1e-7] = 0
    kept = np.flatnonzero(whole["PROB"])
    listed = {name: values[kept] for name, values in whole.items()}
    unseen = whole | {"PROB": np.where(whole["PROB"] > 0, whole["PROB"], -1.6375e30)}
    tiles = {"UNIQ": 4 * 32**2 + kept, "PROBDENSITY": listed["PROB"] * 3 * 32**2 / np.pi}
    expected = read_skymap(flat_fits(whole)).skymap.locate(first_pixels(32))
    for data in (
        table_fits({"PIXEL": kept} | listed, ORDERING="NESTED", NSIDE=32, INDXSCHM="EXPLICIT"),
        table_fits(tiles, ORDERING="NUNIQ"),
        flat_fits(unseen),
    ):
        found = read_skymap(data).skymap.locate(first_pixels(32))
        np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-6)


def test_infinite_distmu_is_no_distance_and_negative_has_its_moments():
    layers = {"DISTMU": np.full(12, -40.0), "DISTSIGMA": np.full(12, 80.0), "DISTNORM": np.ones(12)}
    layers["DISTMU"][0] = np.inf
    skymap = read_skymap(table_fits(BASE_TILES | layers, ORDERING="NUNIQ")).skymap
    pixels = first_pixels(1)[:2]
    found = skymap.locate(pixels)
    r = np.linspace(0, 1000, 100_001)
    weights = r**2 * np.exp(-(((r + 40) / 80) ** 2) / 2)
    mean = np.average(r, weights=weights)
    std = np.average((r - mean) ** 2, weights=weights) ** 0.5
    np.testing.assert_allclose(found[2:], [[np.nan, mean], [np.nan, std]], rtol=1e-5)
    assert np.isnan(skymap.credible_level_3d(pixels, np.full(2, 100.0))).tolist() == [True, False]


@pytest.mark.parametrize(
    ("header", "name", "hour"),
    [
        ({"OBJECT": "GRB1", "DATE-OBS": "2020-01-02T06:00:00.0"}, "GRB1", 6),
        ({"OBJECT": "FULLSKY", "DATE-OBS": "2020-01-02", "MJD-OBS": 58850.5}, None, 12),
        ({"DATE-OBS": "2020-01-02"}, None, None),
        ({"DATE-OBS": "at 12:00", "MJD-OBS": 1e300}, None, None),
    ],
)
def test_name_and_time_come_from_the_header(header, name, hour):
    found = read_skymap(flat_fits(UNIFORM, **header))
    assert found[1:] == (name, hour and datetime(2020, 1, 2, hour, tzinfo=UTC))


def with_card(data, keyword, value):
    at = data.index(f"{keyword:8}=".encode())
    return data[:at] + f"{keyword:8}= {value:>20}".ljust(80).encode() + data[at + 80 :]


def with_uniq(uniq):
    return table_fits(BASE_TILES | {"UNIQ": np.append(np.arange(4, 15), uniq)}, ORDERING="NUNIQ")


BROKEN = {
    "not a FITS file": b"<html>Please log in</html>",
    "cut short": flat_fits(UNIFORM)[:5800],
    "gzip data are damaged": gzip.compress(flat_fits(UNIFORM))[:-6] + bytes(6),
    "does not begin with a HEALPix table": flat_fits(UNIFORM)[:2880],
    "header is longer": b"SIMPLE  " + b" " * 300_000,
    "add up to 2,": flat_fits({"PROB": 2 * UNIFORM["PROB"]}),
    "add up to 0,": flat_fits({"PROB": np.zeros(48)}),
    "non-finite": flat_fits({"PROB": np.append(np.full(47, 1 / 47), np.nan)}),
    "negative": flat_fits({"PROB": np.append(np.full(47, 1.1 / 47), -0.1)}),
    "only equatorial": flat_fits(UNIFORM, COORDSYS="G"),
    "ORDERING is None": table_fits(UNIFORM),
    "not a whole sky": flat_fits(UNIFORM, NSIDE=4),
    "not a power of 2": flat_fits({"PROB": np.full(108, 1 / 108)}),
    "no column DISTSIGMA": flat_fits(UNIFORM | {"DISTMU": np.ones(48)}),
    "no column UNIQ": table_fits(UNIFORM, ORDERING="NUNIQ"),
    "overlap": with_uniq(16),
    "no HEALPix tile": with_uniq(0),
    "over 2 GiB": with_card(flat_fits(UNIFORM), "NAXIS2", 12 * 8192**2),
    "the limit is 1,000,000": with_card(with_uniq(15), "NAXIS2", 2_000_000),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_map_is_refused_with_its_cause(cause):
    with pytest.raises(BadInputError, match=cause):
        read_skymap(BROKEN[cause])


def test_a_map_of_countless_islands_is_refused():
    count = 200_000
    tiles = {"UNIQ": 4 * 4**9 + 8 * np.arange(count), "PROBDENSITY": np.full(count, 1.0)}
    tiles["PROBDENSITY"] *= 3 * 4**9 / np.pi / count
    with pytest.raises(BadInputError, match="too many separate pieces"):
        read_skymap(table_fits(tiles, ORDERING="NUNIQ"))
