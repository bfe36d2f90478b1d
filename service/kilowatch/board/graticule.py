"""The lines of right ascension and declination in a view, and their labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kilowatch.arrays import Bools, Floats
from kilowatch.board.projections import View

_RA_STEPS_MIN = (1, 2, 5, 10, 20, 30, 60, 120, 180)
_DEC_STEPS_ARCMIN = (10, 20, 30, 60, 120, 300, 600, 900, 1800)
_MOST_LINES = 6
_POINTS_PER_LINE = 181
_LABEL_ROOM = 0.15, 0.06  # shares of the view, on a phone
_NEAR_POLE_DEG = 60


class Label(NamedTuple):
    across: float
    down: float
    text: str


class Graticule(NamedTuple):
    lines: list[Floats]  # rows of (across, down)
    labels: list[Label]


def _hours(minutes: int) -> str:
    hours, rest = divmod(minutes % 1440, 60)
    return f"{hours}h{rest:02d}m" if rest else f"{hours}h"


def _degrees(arcmin: int) -> str:
    degrees, rest = divmod(abs(arcmin), 60)
    sign = "\u2212" if arcmin < 0 else "+" * (arcmin > 0)
    return f"{sign}{degrees}°" + (f"{rest:02d}\u2032" if rest else "")


def _multiples(low: float, high: float, steps: tuple[int, ...]) -> range:
    step = next((step for step in steps if high - low <= _MOST_LINES * step), steps[-1])
    return range(int(np.ceil(low / step)) * step, int(np.ceil(high)), step)


def _line(view: View, ra_deg: Floats | float, dec_deg: Floats | float) -> Floats:
    return np.column_stack(view.to_shares(ra_deg, dec_deg))


def _label(places: Floats, text: str) -> Label:
    return Label(places[0, 0], places[0, 1], text)


def _whole_sky(view: View) -> Graticule:
    ra, dec = np.linspace(0, 360, _POINTS_PER_LINE), np.linspace(-90, 90, _POINTS_PER_LINE)
    parallels = (-60, -30, 0, 30, 60)
    lines = [_line(view, 15 * hour, dec) for hour in range(0, 25, 3)]
    lines += [_line(view, ra, degrees) for degrees in parallels]
    places = [(15 * hour, 0, f"{hour}h") for hour in range(3, 24, 3)]
    places += [(335, degrees, _degrees(60 * degrees)) for degrees in parallels if degrees]
    return Graticule(lines, [_label(_line(view, ra, dec), text) for ra, dec, text in places])


def _extent_deg(view: View) -> tuple[Floats, Floats]:
    """The ranges of right ascension, which may pass 0 or 360, and of declination."""
    shares = np.linspace(0, 1, 41)
    ra, dec = view.to_sky(*np.meshgrid(shares, shares))
    ra = ra[20, 20] + (ra - ra[20, 20] + 180) % 360 - 180
    ra_range, dec_range = np.array([ra.min(), ra.max()]), np.array([dec.min(), dec.max()])
    for end, pole in enumerate((-90, 90)):
        if (np.abs(_line(view, 0, pole) - 0.5) <= 0.5).all():
            ra_range[:], dec_range[end] = (0, 360), pole
    return ra_range, dec_range


def _clear_of_frame(line: Floats) -> Bools:
    clear: Bools = (np.abs(line - 0.5) < 0.5 - np.array(_LABEL_ROOM) * 0.4).all(axis=1)
    return clear


def _close_up(view: View) -> Iterator[tuple[Floats, Floats, str]]:
    """Each line, the places on it where its label may go (the best first), and that label."""
    ra_range, dec_range = _extent_deg(view)
    ra, dec = (np.linspace(low, high, _POINTS_PER_LINE) for low, high in (ra_range, dec_range))
    for arcmin in _multiples(dec[0] * 60, dec[-1] * 60, _DEC_STEPS_ARCMIN):
        if abs(arcmin) < 90 * 60:
            line = _line(view, ra, arcmin / 60)
            places = line[_clear_of_frame(line)]
            yield line, places[places[:, 0].argsort()], _degrees(arcmin)
    # Meridians crowd together towards a pole, so their labels go at the other end.
    direction = -1 if dec.mean() < -_NEAR_POLE_DEG or dec[0] == -90 else 1
    for minutes in _multiples(ra[0] * 4, ra[-1] * 4, _RA_STEPS_MIN):
        line = _line(view, minutes / 4, dec[::direction])
        yield line, line[_clear_of_frame(line)], _hours(minutes)


def graticule(view: View) -> Graticule:
    if view.is_whole_sky:
        return _whole_sky(view)
    lines: list[Floats] = []
    labels: list[Label] = []
    for line, places, text in _close_up(view):
        lines.append(line)
        if len(places) and all((abs(places[0] - old[:2]) > _LABEL_ROOM).any() for old in labels):
            labels.append(_label(places, text))
    return Graticule(lines, labels)
