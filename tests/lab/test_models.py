import h5py
import numpy as np
import pandas as pd
import pytest
import sncosmo
from astropy import units
from astropy.cosmology import Planck18
from astropy.modeling.models import BlackBody

from kilowatch.errors import BadInputError, KilowatchError
from kilowatch.lab.folder import OBJECTS, PHOTOMETRY, read_real_objects, split_of
from kilowatch.lab.kasen import pack_grid
from kilowatch.lab.models import ZTF_BANDPASSES, KasenGrid, salt2_templates


def test_the_kasen_grid_gives_the_magnitudes_of_the_unbinned_spectra(test_data):
    grid = KasenGrid(test_data / "data")
    rows = pd.read_parquet(test_data / "data/kilonova/kasen2017_ztf_gri.parquet")
    rows = rows[(rows["t"] < 10) & (rows["M_g"] < -12)].sample(2000, random_state=0)
    models = grid.nearest(*(rows[name].to_numpy(float) for name in ("mej", "vej", "xlan")))
    sources = grid.absolute(models, np.zeros(len(rows)))
    for band, name in enumerate(("M_g", "M_r", "M_i"), 1):
        mags = sources(np.arange(len(rows)), rows["t"].to_numpy(float), np.full(len(rows), band))
        assert np.abs(mags - rows[name]).mean() < 0.015
        assert np.abs(mags - rows[name]).max() < 0.1
    assert len(grid.paper_models()) == 199


def test_salt2_templates_agree_with_sncosmos_own_photometry(test_data):
    redshift = 0.15
    templates = salt2_templates(test_data / "data", np.array([redshift]), np.zeros(1), np.zeros(1))
    model = sncosmo.Model(sncosmo.get_source("salt2", version="2.4"))
    model.set(z=redshift, t0=20 * (1 + redshift))
    for band, name in enumerate(ZTF_BANDPASSES):
        # At x0 = 1 the peak is at B = 10.5.
        shift = -19.36 + Planck18.distmod(redshift).value - 10.5
        expected = model.bandmag(name, "ab", templates.days[10:60]) + shift
        assert templates.mags[0, band, 10:60] == pytest.approx(expected, abs=0.02)


def test_packing_a_blackbody_gives_its_magnitudes(tmp_path):
    def luminosity(hertz):
        radiance = BlackBody(5000 * units.K)(hertz * units.Hz) * np.pi * units.sr
        return (radiance * 4 * np.pi * (1e15 * units.cm) ** 2).to_value("erg / (s Hz)")

    hertz, days = np.geomspace(1e14, 3e15, 1500), 0.05 + 0.1 * np.arange(200)
    with h5py.File(tmp_path / "knova_d1_n10_m0.0025_vk0.30_fd1.0_Xlan1e-4.0.h5", "w") as model:
        model.update(nu=hertz, time=days * 86400, Lnu=np.outer(1 / days, luminosity(hertz)))
    assert pack_grid(tmp_path, tmp_path / "grid.npz") == 1
    with np.load(tmp_path / "grid.npz") as grid:
        assert [*grid["mej"], *grid["vej"], *grid["xlan"]] == pytest.approx([0.0025, 0.3, 1e-4])
        per_hertz = luminosity(2.998e18 / grid["wave"]) / grid["t"][19] * units.Unit("erg/(s Hz)")
        expected = (per_hertz / (4 * np.pi * (10 * units.pc) ** 2)).to_value(units.ABmag)
        assert grid["abmag_x100"][0, 19] / 100 == pytest.approx(expected, abs=0.015)

    (tmp_path / "knova_d1_n10_m0.010_vk0.30_fd1.0_Xlan1e-4.0.h5").write_text("a pointer")
    with pytest.raises(BadInputError, match=r"m0\.010.* is not a model"):
        pack_grid(tmp_path, tmp_path / "grid.npz")


def test_no_object_set_aside_for_testing_is_trained_on(test_data):
    objects = pd.read_csv(test_data / "data" / OBJECTS)
    assert ((objects["object_id"].map(split_of) == "test") == (objects["split"] == "dev")).all()


def test_a_missing_model_file_is_named_and_not_downloaded(tmp_path):
    with pytest.raises(KilowatchError, match=r"P48_g\.dat is missing"):
        KasenGrid(tmp_path)


@pytest.mark.parametrize(
    "labels, message",
    [
        ("object_id;label;redshift\na;SNIa;0,1\n", "named in row 1.*0,1"),
        ("object_id,label,redshift\na,SNIa,0.1\na,TDE,0.1\n", "'a' is listed twice"),
        ("\ufeffObject ID;Label;redshift\r\na ; SN Ia;\r\n;;\r\n", "labels 1 objects"),
    ],
)
def test_bad_labels_are_explained(tmp_path, labels, message):
    (tmp_path / OBJECTS).parent.mkdir()
    (tmp_path / OBJECTS).write_text(labels)
    row = {"object_id": "a", "jd": 2459000.5, "fid": 1, "magpsf": 19.0, "sigmapsf": 0.1}
    pd.DataFrame([row]).to_parquet(tmp_path / PHOTOMETRY)
    with pytest.raises(BadInputError, match=message):
        read_real_objects(tmp_path)
