"""The cuts. A null or -999 matches nothing, since no comparison with either holds."""

from typing import Any

import numpy as np

from kilowatch.arrays import Records, kernel
from kilowatch.lightcurves.points import NEGATIVE, Flag, Veto
from kilowatch.settings import VettingSettings

_BOGUS, _ASTEROID = int(Veto.BOGUS), int(Veto.ASTEROID)
_STAR, _BRIGHT_STAR = int(Veto.STAR), int(Veto.BRIGHT_STAR)
_FAINT_ASTEROID, _BRIGHT_NEIGHBOUR = int(Flag.FAINT_ASTEROID), int(Flag.BRIGHT_NEIGHBOUR)
_OLD_JDSTARTHIST = int(Flag.OLD_JDSTARTHIST)
_POSITIVE = tuple(b"t1")
_COPIED = ("drb", "rb", "ssdistnr", "ssmagnr", "sgscore1", "distpsnr1")
_OF_BRIGHT_STAR = ("sgscore", "distpsnr", "srmag")

# What the cuts saw of one alert. This layout is part of the stored format. Being big-endian,
# the bytes of two such records compare as their (jd, candid) do.
VETTING_VALUES = np.dtype(
    [("jd", ">f8"), ("candid", ">i8"), *((name, "<f4") for name in _COPIED + _OF_BRIGHT_STAR)]
)


_CUTS = np.dtype([(name, "f8") for name in VettingSettings.model_fields])


def cuts_of(settings: VettingSettings) -> Any:
    """The thresholds, as a record for compiled code.

    Packets hold float32, in which a score of exactly 0.3 is just over the double 0.3.
    """
    return np.array(list(settings.model_dump().values()), np.float32).astype(float).view(_CUTS)[0]


@kernel
def vet_exposure(row: Any, cuts: Any) -> int:
    """The vetoes that concern one exposure, and so apply to history rows too."""
    bogus = row.drb <= cuts.bogus_drb if row.drb >= 0 else 0 <= row.rb < cuts.bogus_rb
    asteroid = 0 <= row.ssdistnr < cuts.asteroid_arcsec and -999 < row.ssmagnr < cuts.asteroid_mag
    return int(NEGATIVE * (row.isdiffpos not in _POSITIVE) | _BOGUS * bogus | _ASTEROID * asteroid)


@kernel
def vet_surroundings(row: Any, cuts: Any, point: Any, seen: Any) -> None:
    """Add to an alert's own point the further vetoes and the flags, and note what was `seen`."""
    if 0 <= row.ssdistnr < cuts.asteroid_arcsec and not point.vetoes & _ASTEROID:
        point.flags |= _FAINT_ASTEROID
    if row.sgscore1 > cuts.star_score and 0 <= row.distpsnr1 < cuts.star_arcsec:
        point.vetoes |= _STAR
    if row.jdstarthist > 0 and row.jd - row.jdstarthist > cuts.old_jdstarthist_days:
        point.flags |= _OLD_JDSTARTHIST
    neighbours = (
        (row.sgscore1, row.distpsnr1, row.srmag1),
        (row.sgscore2, row.distpsnr2, row.srmag2),
        (row.sgscore3, row.distpsnr3, row.srmag3),
    )
    worst, worst_score = neighbours[0], -1.0
    for neighbour in neighbours:
        score, arcsec, mag = neighbour
        if 0 <= arcsec < cuts.bright_star_arcsec and 0 < mag < cuts.bright_star_mag:
            point.vetoes |= _BRIGHT_STAR * (score > cuts.bright_star_score)
            # PS1 gives exactly 0.5 to what it cannot classify, which may be a bright host.
            point.flags |= _BRIGHT_NEIGHBOUR * (score == 0.5)
            if score > worst_score:
                worst, worst_score = neighbour, score
    seen.jd, seen.candid, seen.drb, seen.rb = row.jd, row.candid, row.drb, row.rb
    seen.ssdistnr, seen.ssmagnr = row.ssdistnr, row.ssmagnr
    seen.sgscore1, seen.distpsnr1 = row.sgscore1, row.distpsnr1
    seen.sgscore, seen.distpsnr, seen.srmag = worst


def describe_veto(veto: Veto, values: Records, settings: VettingSettings) -> str:
    """The failed cut with the values that failed it, from one VETTING_VALUES record."""
    match veto:
        case Veto.BOGUS if values["drb"] >= 0:
            return f"drb {values['drb']:.3g} <= {settings.bogus_drb:g}"
        case Veto.BOGUS:
            return f"rb {values['rb']:.3g} < {settings.bogus_rb:g}"
        case Veto.ASTEROID:
            return (
                f"ssdistnr {values['ssdistnr']:.3g} < {settings.asteroid_arcsec:g} arcsec and "
                f"ssmagnr {values['ssmagnr']:.3g} < {settings.asteroid_mag:g}"
            )
        case Veto.STAR:
            return (
                f"sgscore1 {values['sgscore1']:.3g} > {settings.star_score:g} and "
                f"distpsnr1 {values['distpsnr1']:.3g} < {settings.star_arcsec:g} arcsec"
            )
        case Veto.BRIGHT_STAR:
            return (
                f"a PS1 source of r {values['srmag']:.3g} < {settings.bright_star_mag:g} at "
                f"{values['distpsnr']:.3g} < {settings.bright_star_arcsec:g} arcsec has "
                f"sgscore {values['sgscore']:.3g} > {settings.bright_star_score:g}"
            )
        case _:
            return "isdiffpos is f or 0: fainter than in the reference image"
