from io import BytesIO

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.path import Path

from kilowatch.board.contours import outlines
from kilowatch.board.projections import WHOLE_SKY, Lambert, View, unit_vectors
from kilowatch.board.sky import LEVELS, PATH_UNITS, draw_sky
from kilowatch.gw.fits import read_skymap
from kilowatch.gw.skymap import DEG2_PER_SR, pixels_at
from kilowatch.gw.tiles import MAX_ORDER
from kilowatch.lab.notices import Blob, skymap_fits
from tests.made_records import candidate

BLOBS = {
    "16 deg2": Blob(197, -23, 1.5, 0.75),
    "across 0h": Blob(0.2, 10, 6, 2),
    "on the north pole": Blob(0, 90, 3, 3),
    "over the south pole": Blob(300, -87, 8, 3),
    "20,000 deg2 across 0h": Blob(355, 20, 50, 32),
}
REAL = [
    "GW170817.fits.gz",
    "S190910h_LALInference.fits.gz",
    "S190426c_bayestar.multiorder.fits",
    "S230602ap_cwb.multiorder.fits",
]


def enclosed(loops, points):
    return sum(Path(loop).contains_points(points).astype(int) for loop in loops) % 2 == 1


def loops_of(path):
    parts = path.replace("Z", "").split("M")[1:]
    return [np.array(part.split(), float).reshape(-1, 2) / PATH_UNITS for part in parts]


@pytest.mark.parametrize("view", [WHOLE_SKY, View(Lambert(0, 60), 1, 1)])
def test_east_is_left_and_north_is_up(view):
    ra = 180 if view.is_whole_sky else 0
    across, down = view.to_shares([ra, ra + 5, (ra - 5) % 360, ra], [60, 60, 60, 65])
    assert across[1] < across[0] < across[2]
    assert down[3] < down[0]


@pytest.mark.parametrize("projection", [WHOLE_SKY.projection, Lambert(359, 5), Lambert(10, -90)])
def test_a_projection_can_be_undone(projection):
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 360, 1000), np.degrees(np.arcsin(rng.uniform(-1, 1, 1000)))
    back = projection.to_sky(*projection.to_plane(ra, dec))
    np.testing.assert_allclose(unit_vectors(*back), unit_vectors(ra, dec), atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_outlines_enclose_exactly_the_low_values(seed):
    values = np.random.default_rng(seed).uniform(size=(12, 17))
    rows, columns = np.indices(values.shape)[:, 1:-1, 1:-1].reshape(2, -1)
    found = enclosed(outlines(values, 0.5), np.column_stack([columns, rows]))
    assert (found == (values[rows, columns] <= 0.5)).all()


def check_drawing(skymap):
    """The contours hold the map's area and probability, and each mark lies in the right one."""
    sky = draw_sky(skymap, 0.95)
    drawing, view = sky.drawings[0], sky.drawings[0].view
    ranked = [
        candidate(ra=ra, dec=dec) for ra, dec in zip(*skymap.sample_positions(500), strict=True)
    ]
    marks = drawing.marks(ranked)
    assert len(marks) >= 0.94 * len(ranked)
    marked = [ranked[mark.rank - 1] for mark in marks]
    levels = skymap.locate(pixels_at(*np.transpose([(c.ra, c.dec) for c in marked]))).credible_level

    lattice = (np.indices((200, 200)).reshape(2, -1).T + 0.5) / 200
    if view.is_whole_sky:
        lattice = lattice[np.hypot(*(lattice - 0.5).T) < 0.5]
    cell_deg2 = 4 * view.half_width * view.half_height / 200**2 * DEG2_PER_SR
    for level, path in zip(LEVELS, drawing.regions, strict=True):
        inside = enclosed(loops_of(path), [mark[:2] for mark in marks])
        assert np.mean(inside == (levels <= level)) > 0.9
        area_deg2 = enclosed(loops_of(path), lattice).sum() * cell_deg2
        assert area_deg2 == pytest.approx(skymap.area_deg2(level), rel=0.12)
    assert all(len(each.labels) >= 4 for each in sky.drawings)
    return sky


@pytest.mark.parametrize("name", BLOBS)
def test_contours_and_marks_are_true(name):
    sky = check_drawing(read_skymap(skymap_fits(BLOBS[name])).skymap)
    assert sky.drawings[0].view.is_whole_sky == name.startswith("20,000")


@pytest.mark.parametrize("name", REAL)
def test_real_maps(test_data, name):
    check_drawing(read_skymap((test_data / "data/skymaps" / name).read_bytes()).skymap)


def test_spots_thinner_than_the_grid_are_drawn():
    ra, dec, order = np.array([10.37, 200.41]), np.array([20.43, -35.39]), 11
    spots = pixels_at(ra, dec) >> 2 * (MAX_ORDER - order)
    header = {"ORDERING": "NESTED", "NSIDE": 2**order, "INDXSCHM": "EXPLICIT"}
    Table({"PIXEL": spots, "PROB": [0.6, 0.4]}, meta=header).write(file := BytesIO(), format="fits")
    whole, close_up = draw_sky(read_skymap(file.getvalue()).skymap, 0.95).drawings
    centres = sorted(loop.mean(axis=0).tolist() for loop in loops_of(whole.regions[0]))
    np.testing.assert_allclose(
        centres[::-1], np.transpose(whole.view.to_shares(ra, dec)), atol=0.005
    )
    assert close_up.probability == pytest.approx(0.6, abs=0.01)


def test_labels_stand_on_their_lines_across_zero_hours():
    (drawing,) = draw_sky(read_skymap(skymap_fits(Blob(0, -0.2, 1, 0.5))).skymap, 0.95).drawings
    places = {
        label.text: drawing.view.to_sky(np.array(label.across), np.array(label.down))
        for label in drawing.labels
    }
    assert places["23h50m"][0] == pytest.approx(357.5)
    assert places["0h10m"][0] == pytest.approx(2.5)
    assert places["\u22121°"][1] == pytest.approx(-1)
