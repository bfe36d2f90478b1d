"""From fluxes to the matrix that astrorapid 0.1.30 feeds its network, quirks included."""

from typing import NamedTuple

import numpy as np

from kilowatch.arrays import Floats, Floats32, Ints, compiled, kernel

MAX_ROWS = 50  # of the grid, and of each band's fluxes
STEP_DAYS = 3.0
EARLIEST_DAYS = -70.0
LATEST_DAYS = 80.0


class Fluxes(NamedTuple):
    """Per curve and band (g, r), the earliest `counts` fluxes in time order.

    Days count from the trigger, in the rest frame where the redshift is known.
    """

    days: Floats32  # (curves, 2, MAX_ROWS)
    flux: Floats32  # likewise
    counts: Ints  # (curves, 2)
    readout_days: Floats32

    @classmethod
    def empty(cls, count: int) -> "Fluxes":
        days, flux = np.empty((2, count, 2, MAX_ROWS), np.float32)
        return cls(days, flux, np.zeros((count, 2), np.int64), np.zeros(count, np.float32))


class Grids(NamedTuple):
    """The read-out blends `last_row`, by `last_row_share`, with the row before it."""

    inputs: Floats32  # (curves, MAX_ROWS, 3): g flux, r flux, redshift
    last_row: Ints  # -1 where astrorapid drops the curve, for lack of an r point
    last_row_share: Floats


@kernel
def _interpolate(days: Floats32, flux: Floats32, grid: Floats, column: Floats32) -> None:
    start, stop = 0, len(days)
    while start < stop and days[start] <= EARLIEST_DAYS:
        start += 1
    while start < stop and days[stop - 1] >= LATEST_DAYS:
        stop -= 1
    if stop - start < 2:
        return
    # A rising band is zero outside its own span. Any other is extended along its end segments.
    rising = flux[stop - 1] > flux[stop - 2]
    right = start + 1
    for row in range(len(grid)):
        day = grid[row]
        if rising and not days[start] <= day <= days[stop - 1]:
            continue
        while right < stop - 1 and (days[right] < day or (rising and days[right] == day)):
            right += 1
        left_day, left_flux = np.float64(days[right - 1]), np.float64(flux[right - 1])
        slope = (flux[right] - left_flux) / (days[right] - left_day)
        value = slope * (day - left_day) + left_flux
        if rising and days[right] == day:
            value = flux[right]
        if value > 0:
            column[row] = value


@compiled
def _fill(fluxes: Fluxes, redshift: Floats, grids: Grids) -> None:
    grid = np.empty(MAX_ROWS)
    for curve in range(len(redshift)):
        if fluxes.counts[curve, 1] == 0:
            continue
        earliest, latest = np.inf, -np.inf
        for band in range(2):
            count = fluxes.counts[curve, band]
            if count:
                earliest = min(earliest, fluxes.days[curve, band, 0])
                latest = max(latest, fluxes.days[curve, band, count - 1])
        steps = int(np.ceil((latest + STEP_DAYS - earliest) / STEP_DAYS))
        rows = 0
        for step in range(steps):
            day = earliest + step * STEP_DAYS
            if steps <= MAX_ROWS or day >= EARLIEST_DAYS:
                grid[rows] = day
                grids.inputs[curve, rows, 2] = redshift[curve]
                rows += 1
                if rows == MAX_ROWS:
                    break
        for band in range(2):
            count = fluxes.counts[curve, band]
            days, flux = fluxes.days[curve, band, :count], fluxes.flux[curve, band, :count]
            _interpolate(days, flux, grid[:rows], grids.inputs[curve, :, band])

        if rows == 0 or (rows < MAX_ROWS and grid[rows - 1] < 0):
            grid[rows] = 0  # upstream then also returns its first row of padding
            rows += 1
        readout = fluxes.readout_days[curve]
        last = 0
        while last < rows - 1 and grid[last] < readout:
            last += 1
        grids.last_row[curve] = last
        if last and readout < grid[last]:
            grids.last_row_share[curve] = (readout - grid[last - 1]) / (grid[last] - grid[last - 1])


def make_grids(fluxes: Fluxes, redshift: Floats) -> Grids:
    count = len(redshift)
    grids = Grids(np.zeros((count, MAX_ROWS, 3), np.float32), np.full(count, -1), np.ones(count))
    _fill(fluxes, redshift, grids)
    return grids
