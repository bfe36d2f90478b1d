"""The engine against astrorapid 0.1.30's own outputs."""

import gzip
import json

import numpy as np
import pytest

from kilowatch.classify.classifier import Classifier
from kilowatch.classify.grid import MAX_ROWS, Fluxes, make_grids
from kilowatch.settings import ClassifierSettings

TRIGGER = 6144


def golden_cases(test_data, model):
    with gzip.open(test_data / "astrorapid/golden-dev.jsonl.gz") as lines:
        for curve in map(json.loads, lines):
            result = curve["upstream"][model]
            # Ingestion refuses a NaN flux, and picks the redshift network only with a redshift.
            usable = None not in curve["flux"] and (model == "paper_noz" or curve["z"] is not None)
            if usable and result["status"] != "raises":
                yield curve, result, curve["z"] if model == "paper_z" else np.nan


def fluxes_of(curve, redshift, readouts=None):
    """The curve once for each read-out time; by default those of its g and r rows."""
    mjd, bands = np.array(curve["mjd"]), np.array(list(curve["passband"]))
    days = (mjd - mjd[curve["photflag"].index(TRIGGER)]) / (1 + np.nan_to_num(redshift))
    if readouts is None:
        readouts = np.sort(days[np.isin(bands, ["g", "r"])])
    fluxes = Fluxes.empty(len(readouts))
    fluxes.readout_days[:] = readouts
    for band, name in enumerate("gr"):
        rows = np.flatnonzero(bands == name)
        rows = rows[np.argsort(days[rows], kind="stable")][:MAX_ROWS]
        fluxes.days[:, band, : len(rows)] = days[rows]
        fluxes.flux[:, band, : len(rows)] = np.array(curve["flux"])[rows]
        fluxes.counts[:, band] = len(rows)
    return fluxes, np.full(len(readouts), redshift, dtype=float)


@pytest.mark.parametrize("model", ["paper_z", "paper_noz"])
def test_golden_vectors(test_data, model):
    classifier = Classifier(ClassifierSettings())
    compared = 0
    for curve, result, redshift in golden_cases(test_data, model):
        if result["status"] == "dropped":
            assert np.isnan(classifier.predict(*fluxes_of(curve, redshift, [0]))).all()
            continue
        matrix = np.array(result["X"], dtype=np.float32)
        ours = make_grids(*fluxes_of(curve, redshift, [0])).inputs[0, :, : matrix.shape[1]]
        ours = np.where(np.isinf(ours), np.nan, ours)
        np.testing.assert_array_equal(ours[: len(matrix)], matrix, curve["id"])
        for readouts, expected in ((result["t"][: len(result["y"])], "y"), (None, "y_obs")):
            np.testing.assert_allclose(
                classifier.predict(*fluxes_of(curve, redshift, readouts)),
                np.array(result[expected], dtype=float),
                rtol=0,
                atol=1e-4,
                err_msg=curve["id"],
            )
        compared += 1
    assert compared > 150


def test_a_curve_gives_the_same_bits_alone_and_in_any_batch():
    random = np.random.default_rng(1)
    fluxes = Fluxes.empty(70)
    fluxes.days[:] = np.sort(random.uniform(0, 100, fluxes.days.shape))
    fluxes.flux[:] = random.lognormal(6, 1, fluxes.flux.shape)
    fluxes.counts[:] = random.integers(1, MAX_ROWS, fluxes.counts.shape)
    fluxes.readout_days[:] = random.uniform(0, 100, 70)
    redshift = random.choice([np.nan, 0.03], 70)
    classifier = Classifier(ClassifierSettings())

    together = classifier.predict(fluxes, redshift)

    np.testing.assert_allclose(together.sum(axis=1), 1)
    for index in range(70):
        one = Fluxes(*(column[[index]] for column in fluxes))
        assert (classifier.predict(one, redshift[[index]]) == together[index]).all()
