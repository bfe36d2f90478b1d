import pytest

from tests.scenes import MERGER_JD, alert

NEAR_BRIGHT = {"distpsnr2": 19.0, "srmag2": 14.0}


@pytest.mark.parametrize(
    ("fields", "vetoes", "flag"),
    [
        ({"isdiffpos": "t"}, [], None),
        ({"isdiffpos": "1"}, [], None),
        ({"isdiffpos": "f"}, ["negative"], None),
        ({"isdiffpos": "0"}, ["negative"], None),
        ({"drb": 0.3}, ["bogus"], None),
        ({"drb": 0.31, "rb": 0.1}, [], None),
        ({"drb": None, "rb": 0.29}, ["bogus"], None),
        ({"drb": None, "rb": 0.3}, [], None),
        ({"drb": -999, "rb": 0.8}, [], None),
        ({"drb": None, "rb": None}, [], None),
        ({"ssdistnr": 0.0, "ssmagnr": 18}, ["asteroid"], None),
        ({"ssdistnr": 10, "ssmagnr": 18}, [], None),
        ({"ssdistnr": 2, "ssmagnr": 20}, [], "faint_asteroid"),
        ({"ssdistnr": 2, "ssmagnr": -999}, [], "faint_asteroid"),
        ({"ssdistnr": -999, "ssmagnr": -999}, [], None),
        ({"sgscore1": 0.77, "distpsnr1": 0}, ["star"], None),
        ({"sgscore1": 0.76, "distpsnr1": 1}, [], None),
        ({"sgscore1": 0.9, "distpsnr1": 2}, [], None),
        ({"sgscore1": 0.9, "distpsnr1": -999}, [], None),
        (NEAR_BRIGHT | {"sgscore2": 0.51}, ["bright_star"], None),
        (NEAR_BRIGHT | {"sgscore2": 0.5}, [], "bright_neighbour"),
        (NEAR_BRIGHT | {"sgscore2": 0.9, "srmag2": -999}, [], None),
        ({"jdstarthist": MERGER_JD - 900}, [], "old_jdstarthist"),
        ({"isdiffpos": "f", "drb": 0.1}, ["negative", "bogus"], None),
    ],
)
def test_cuts(scene, fields, vetoes, flag):
    verdict = scene.verdict(alert(**fields))
    assert verdict["vetoes"] == vetoes
    of_vetting = {"faint_asteroid", "bright_neighbour", "old_jdstarthist"}
    assert of_vetting & set(verdict["flags"]) == {flag} - {None}
    assert scene["priority"] == ([] if vetoes else [verdict])
    assert (verdict["kn_priority"] == 0) == bool(vetoes)


def test_thresholds_are_settings(new_scene):
    assert new_scene(vetting={"bogus_drb": 0.995}).verdict(alert())["vetoes"] == ["bogus"]
