"""The cuts. A null or -999 matches nothing, since no comparison with either holds."""

from collections.abc import Mapping

import numpy as np

from kilowatch.arrays import Bools, Bytes, Floats, Records
from kilowatch.lightcurves.points import Flag, Veto
from kilowatch.settings import VettingSettings

PS1_NEIGHBOURS = (1, 2, 3)
_COPIED = ("drb", "rb", "ssdistnr", "ssmagnr", "sgscore1", "distpsnr1")
_OF_BRIGHT_STAR = ("sgscore", "distpsnr", "srmag")

# What the cuts saw of one alert. This layout is part of the stored format. Being big-endian,
# the bytes of two such records compare as their (jd, candid) do.
VETTING_VALUES = np.dtype(
    [("jd", ">f8"), ("candid", ">i8"), *((name, "<f4") for name in _COPIED + _OF_BRIGHT_STAR)]
)


def _limit(threshold: float) -> float:
    """Packets hold float32, in which a score of exactly 0.3 is just over the double 0.3."""
    return float(np.float32(threshold))


def _within(distance_arcsec: Floats, radius_arcsec: float) -> Bools:
    return (distance_arcsec >= 0) & (distance_arcsec < _limit(radius_arcsec))


def _bits(conditions: Mapping[Veto, Bools] | Mapping[Flag, Bools]) -> Bytes:
    bits: Bytes = sum(held * np.uint8(bit) for bit, held in conditions.items())  # type: ignore[assignment]
    return bits


def _asteroid_match(rows: Records, settings: VettingSettings) -> tuple[Bools, Bools]:
    """Whether a known asteroid is near, and whether it is bright enough to be the source."""
    near = _within(rows["ssdistnr"], settings.asteroid_arcsec)
    return near, near & (rows["ssmagnr"] > -999) & (rows["ssmagnr"] < _limit(settings.asteroid_mag))


def _bright_neighbour_scores(candidates: Records, settings: VettingSettings) -> Floats:
    """Per alert and PS1 neighbour, its star score if it is near and bright; otherwise NaN."""
    scores = []
    for rank in PS1_NEIGHBOURS:
        mag = candidates[f"srmag{rank}"]
        near = _within(candidates[f"distpsnr{rank}"], settings.bright_star_arcsec)
        bright = (mag > 0) & (mag < _limit(settings.bright_star_mag))
        scores.append(np.where(near & bright, candidates[f"sgscore{rank}"], np.nan))
    return np.column_stack(scores)


def vet_detections(rows: Records, settings: VettingSettings) -> Bytes:
    """The vetoes that concern one exposure, and so apply to history rows too."""
    drb, rb = rows["drb"], rows["rb"]
    low_rb = (rb >= 0) & (rb < _limit(settings.bogus_rb))
    return _bits(
        {
            Veto.NEGATIVE: (rows["isdiffpos"] != ord("t")) & (rows["isdiffpos"] != ord("1")),
            Veto.BOGUS: np.where(drb >= 0, drb <= _limit(settings.bogus_drb), low_rb),
            Veto.ASTEROID: _asteroid_match(rows, settings)[1],
        }
    )


def vet_surroundings(candidates: Records, settings: VettingSettings) -> tuple[Bytes, Bytes]:
    """The further vetoes, and the flags, of each alert's own detection."""
    scores = _bright_neighbour_scores(candidates, settings)
    star_like = candidates["sgscore1"] > _limit(settings.star_score)
    vetoes: dict[Veto, Bools] = {
        Veto.STAR: star_like & _within(candidates["distpsnr1"], settings.star_arcsec),
        Veto.BRIGHT_STAR: np.any(scores > _limit(settings.bright_star_score), axis=1),
    }
    near_asteroid, asteroid = _asteroid_match(candidates, settings)
    start_jd = candidates["jdstarthist"]
    flags = {
        Flag.FAINT_ASTEROID: near_asteroid & ~asteroid,
        # PS1 gives exactly 0.5 to what it cannot classify, which may be a bright host.
        Flag.BRIGHT_NEIGHBOUR: (scores == 0.5).any(axis=1),
        Flag.OLD_JDSTARTHIST: (start_jd > 0)
        & (candidates["jd"] - start_jd > settings.old_jdstarthist_days),
    }
    return _bits(vetoes), _bits(flags)


def vetting_values(candidates: Records, settings: VettingSettings) -> Records:
    values = np.empty(len(candidates), VETTING_VALUES)
    for name in ("jd", "candid", *_COPIED):
        values[name] = candidates[name]
    worst = np.nan_to_num(_bright_neighbour_scores(candidates, settings), nan=-1).argmax(axis=1)
    for name in _OF_BRIGHT_STAR:
        values[name] = np.choose(worst, [candidates[f"{name}{rank}"] for rank in PS1_NEIGHBOURS])
    return values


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
