import random

import pytest

from kilowatch.gw.notices import is_notice
from kilowatch.lab.notices import Blob, as_json, notice_record, skymap_fits
from tests.avro_notices import as_avro
from tests.gw.corruptions import NOW, corrupted, is_accepted
from tests.gw.map_files import flat_fits, smooth_columns

RECORD = notice_record("S1", "INITIAL", NOW, NOW, skymap_fits(Blob(10, 10)))
COLUMNS = smooth_columns(Blob(10, 10, 20, 20), 8, distances=False)
ORIGINALS = {
    "json": as_json(RECORD),
    "avro": as_avro(RECORD),
    "ring": flat_fits(COLUMNS, "RING"),
    "gzip": flat_fits(COLUMNS, gzipped=True),
}


@pytest.mark.parametrize("form", ORIGINALS)
def test_a_corruption_is_refused_or_harmless(form):
    original, rng = ORIGINALS[form], random.Random(form)
    assert is_accepted(original, is_notice(original))
    outcomes = [is_accepted(corrupted(original, rng), is_notice(original)) for _ in range(150)]
    assert outcomes.count(False) > 50
