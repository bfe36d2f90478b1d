import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.cosmology import Planck18
from astropy.table import Table
from pyarrow import parquet

from kilowatch.errors import BadInputError
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.settings import HostSettings

CSV = "name,ra,dec,distance_mpc\nNGC 1,10.0,20.0,100\nM 13,50,0,0.007\n,200,-30,50\nfar,70,0,\n"
RA, DEC = np.array([10, 50, 200, 70, np.nan]), np.array([20.005, 0, -30, 0, np.nan])


def load(path, **settings):
    return HostCatalogue.load(HostSettings(catalogue=path, **settings))


def from_text(tmp_path, text, name="galaxies.csv", **settings):
    (tmp_path / name).write_bytes(text.encode())
    return load(tmp_path / name, **settings)


def names(catalogue):
    return [host and host.name for host in catalogue.match(RA, DEC)]


def test_a_host_has_its_separations_and_redshift(tmp_path):
    catalogue = from_text(tmp_path, CSV)
    assert names(catalogue) == ["NGC 1", None, "J200.0000-30.0000", None, None]
    host = catalogue.match(RA, DEC)[0]
    assert (host.ra, host.dec, host.distance_mpc, host.separation_arcsec) == (10, 20, 100, 18)
    assert Planck18.luminosity_distance(host.redshift).value == pytest.approx(100, rel=1e-3)
    scale = Planck18.kpc_proper_per_arcmin(host.redshift).value
    assert host.separation_kpc == pytest.approx(0.3 * scale, rel=1e-3)
    assert catalogue.match(RA[:0], DEC[:0]) == []


@pytest.mark.parametrize(
    ("row", "host"),
    [(",10.0,20.0007,60", "NGC 1"), (",10.0,20.001,60", "J010.0000+20.0010"), ("B,10,20,60", "B")],
)
def test_a_nameless_copy_of_a_galaxy_is_never_the_host(tmp_path, row, host):
    assert names(from_text(tmp_path, f"{CSV}{row}\n"))[0] == host


def test_no_catalogue_matches_nothing():
    assert names(load(None)) == [None] * 5


@pytest.mark.parametrize("centre", [(0, 0), (90, 0), (0, 90), (33, -89.99), (180, 45)])
def test_matches_are_those_of_brute_force(tmp_path, centre):
    rng = np.random.default_rng(0)
    spots = SkyCoord(*centre, unit="deg").directional_offset_by(
        rng.uniform(0, 360, 700) * units.deg, 0.4 * rng.random(700) ** 0.5 * units.deg
    )
    galaxies, objects, redshift = spots[:200], spots[200:], rng.uniform(0.002, 0.05, 200)
    columns = {"id": range(200), "ra": galaxies.ra, "dec": galaxies.dec, "z": redshift}
    Table(columns).write(tmp_path / "galaxies.fits")
    arcmin = objects[:, None].separation(galaxies).arcmin
    kpc = arcmin * Planck18.kpc_proper_per_arcmin(redshift).value
    kpc[(arcmin > 2) | (kpc > 50)] = np.inf
    expected = [str(row.argmin()) if row.min() < np.inf else None for row in kpc]
    found = load(tmp_path / "galaxies.fits").match(objects.ra.deg, objects.dec.deg)
    assert [host and host.name for host in found] == expected
    assert 100 < expected.count(None) < 400


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";"),
        CSV.replace(",", ", "),
        CSV.replace(",", "\t"),
        CSV.replace("\n", ",\n"),
        CSV.replace("70,0,", "70,0,NA"),
        CSV.replace("ra,dec", "RA,Dec").rstrip(),
        "# A comment\n\n" + CSV + "\n,,,\n",
        CSV.replace("200,", "-160,").replace("far", "Sérsic"),
    ],
)
def test_the_way_a_table_is_saved_changes_nothing(tmp_path, text):
    assert from_text(tmp_path, text).match(RA, DEC) == from_text(tmp_path, CSV).match(RA, DEC)


@pytest.mark.parametrize("name", ["g.fits", "g.fits.gz", "g.ecsv", "g.xml"])
def test_units_in_the_file_are_honoured(tmp_path, name):
    columns = {"PGC": ["NGC 1"], "a": np.radians([10.0]) * units.rad, "d": [20.0] * units.deg}
    table = Table(columns | {"D": [1e5] * units.kpc})
    table.rename_column("D", "far")
    table.write(tmp_path / name, format="votable" if name == "g.xml" else None)
    mapping = {"name_column": "PGC", "ra_column": "a", "dec_column": "d", "distance_column": "far"}
    host = load(tmp_path / name, **mapping).match(RA, DEC)[0]
    assert host == from_text(tmp_path, CSV).match(RA, DEC)[0]


def test_parquet_needs_no_pandas(tmp_path):
    columns = {
        "name": ["NGC 1", "M 13", None, "far"],
        "ra": [10, 50, 200, 70],
        "dec": [20.0, 0, -30, 0],
        "lum_dist": [100, 0.007, 50, None],
    }
    path = tmp_path / "galaxies.parquet"
    parquet.write_table(pa.table(columns), path, row_group_size=3)
    assert load(path).match(RA, DEC) == from_text(tmp_path, CSV).match(RA, DEC)
    script = (
        "import sys; from kilowatch.gw.hosts import *;"
        "HostCatalogue.load(HostSettings(catalogue=sys.argv[1])); sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_at2017gfo_finds_its_host_in_mangrove(test_data):
    catalogue = load(test_data / "data/galaxies/mangrove.parquet")
    host, cluster = catalogue.match(
        np.array([197.450374, 279.101]), np.array([-23.381495, -23.903])
    )
    assert (host.name, round(host.separation_kpc), cluster) == ("NGC4993", 2, None)


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        (CSV, {"ra_column": "RAJ2000"}, r"'RAJ2000' \(hosts.ra_column\); its columns are 'name'"),
        (CSV.replace("distance_mpc", "size"), {}, "set hosts.distance_column"),
        (CSV.replace("10.0", "00:40:00"), {}, "'ra' must hold plain numbers"),
        (CSV.replace("20.0", "120"), {}, "row 1 is at"),
        (CSV, {"min_distance_mpc": 500}, "has no row"),
        ("", {}, "it is empty"),
        ("PAR1", {}, "cannot use the galaxy catalogue"),
    ],
)
def test_a_bad_catalogue_is_refused_with_its_cause(tmp_path, text, settings, cause):
    with pytest.raises(BadInputError, match=cause):
        from_text(tmp_path, text, **settings)


def test_a_missing_catalogue_is_named(tmp_path):
    with pytest.raises(BadInputError, match=r"absent\.csv.*No such file"):
        load(tmp_path / "absent.csv")
