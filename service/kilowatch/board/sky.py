"""A localization as drawings. Each pixel of a drawing asks the map, so no seam needs mending."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kilowatch.arrays import Bools, Floats
from kilowatch.board.contours import outlines
from kilowatch.board.graticule import Label, graticule
from kilowatch.board.projections import WHOLE_SKY, Lambert, View, angles_deg, unit_vectors
from kilowatch.gw.skymap import SkyMap, pixels_at
from kilowatch.records import Candidate

LEVELS = 0.9, 0.5
PATH_UNITS = 2000  # across and down, in every path
CLOSE_UP_ASPECT = 4 / 3  # as in board.css
MOST_MARKS = 1000
NUMBERED_MARKS = 5
_SAMPLES = 4000
_GRID_COLUMNS = 400
_MARGIN = 1.25
_HALF_HEIGHTS = 0.005, 0.8  # of a close-up, about radians
_LOBE_RADIUS_DEG = 25
_LOBE_SHARE = 0.25
_SMALL_DEG2 = 1500  # up to this, a scattered region also gets a close-up of its likeliest part


class Mark(NamedTuple):
    across: float
    down: float
    rank: int
    object_id: str


@dataclass(frozen=True)
class Drawing:
    view: View
    regions: list[str]  # an SVG path for each of LEVELS
    grid: str
    labels: list[Label]
    probability: float  # inside the frame

    def marks(self, ranked: Sequence[Candidate]) -> list[Mark]:
        """The best come last, to lie on top."""
        ranked = ranked[:MOST_MARKS]
        across, down = self.view.to_shares(
            *np.array([(c.ra, c.dec) for c in ranked]).reshape(-1, 2).T
        )
        (shown,) = np.nonzero(_in_frame(across, down))
        return [Mark(across[n], down[n], n + 1, ranked[n].object_id) for n in shown.tolist()[::-1]]


@dataclass(frozen=True)
class Sky:
    """All that the board needs of one revision's map."""

    drawings: list[Drawing]
    ra_deg: Floats  # positions that stand for equal probabilities
    dec_deg: Floats


def _in_frame(across: Floats, down: Floats) -> Bools:
    return np.logical_and(np.abs(across - 0.5) <= 0.5, np.abs(down - 0.5) <= 0.5)


def _path(lines: Iterable[Floats], ending: str = "") -> str:
    numbers = (np.round(line * PATH_UNITS).astype(np.int64).ravel().tolist() for line in lines)
    return "".join(f"M{' '.join(map(str, line))}{ending}" for line in numbers)


def _close_up(ra_deg: Floats, dec_deg: Floats) -> View | None:
    """A view that holds these positions, unless they lie too far apart."""
    projection = Lambert(*map(float, angles_deg(unit_vectors(ra_deg, dec_deg).mean(axis=0))))
    x, y = projection.to_plane(ra_deg, dec_deg)
    middle = projection.to_sky((x.min() + x.max()) / 2, (y.min() + y.max()) / 2)
    projection = Lambert(*map(float, middle))
    x, y = projection.to_plane(ra_deg, dec_deg)
    half_height = _MARGIN * float(max(np.abs(x).max() / CLOSE_UP_ASPECT, np.abs(y).max()))
    least, most = _HALF_HEIGHTS
    half_height = max(half_height, least)
    return (
        View(projection, half_height * CLOSE_UP_ASPECT, half_height) if half_height < most else None
    )


def _views(
    skymap: SkyMap, ra_deg: Floats, dec_deg: Floats, levels: Floats, level: float
) -> list[View]:
    wanted = levels <= max(level, *LEVELS, levels.min())
    if whole_region := _close_up(ra_deg[wanted], dec_deg[wanted]):
        return [whole_region]
    vectors = unit_vectors(ra_deg, dec_deg)
    lobe = wanted & (vectors @ vectors[levels.argmin()] > np.cos(np.radians(_LOBE_RADIUS_DEG)))
    if skymap.area_deg2(0.9) > _SMALL_DEG2 or lobe.mean() < _LOBE_SHARE:
        return [WHOLE_SKY]
    return [WHOLE_SKY, *filter(None, [_close_up(ra_deg[lobe], dec_deg[lobe])])]


def _draw(skymap: SkyMap, view: View, ra_deg: Floats, dec_deg: Floats, levels: Floats) -> Drawing:
    last = np.array([_GRID_COLUMNS, round(_GRID_COLUMNS * view.half_height / view.half_width)])
    shares = np.meshgrid(*(np.linspace(0, 1, count + 1) for count in last))
    grid = skymap.locate(pixels_at(*view.to_sky(*shares))).credible_level

    across, down = view.to_shares(ra_deg, dec_deg)
    shown = _in_frame(across, down)
    columns, rows = np.round([across[shown], down[shown]] * last[:, None]).astype(np.int64)
    # An arc or a spot that is thinner than the grid must not fall through it.
    missed = grid[rows, columns] > np.clip(levels[shown] + 0.2, LEVELS[0], 0.99)
    np.minimum.at(grid, (rows[missed], columns[missed]), levels[shown][missed])

    regions = [_path((loop / last for loop in outlines(grid, level)), "Z") for level in LEVELS]
    lines, labels = graticule(view)
    return Drawing(view, regions, _path(lines), labels, float(shown.mean()))


def draw_sky(skymap: SkyMap, level: float) -> Sky:
    """The first drawing holds the whole region of this credible level."""
    ra_deg, dec_deg = skymap.sample_positions(_SAMPLES)
    levels = skymap.locate(pixels_at(ra_deg, dec_deg)).credible_level
    views = _views(skymap, ra_deg, dec_deg, levels, level)
    return Sky([_draw(skymap, view, ra_deg, dec_deg, levels) for view in views], ra_deg, dec_deg)
