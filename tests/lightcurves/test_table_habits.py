"""Tables as observers keep them: logs, circulars, TNS's pages and astropy's files."""

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import QTable, Table
from astropy.time import Time

from kilowatch.errors import BadInputError
from kilowatch.lightcurves.tables import read_table

CLEAN = "mjd,filter,mag,err\n60904.25,g,>21.5,\n60905.125,r,21.0,0.1\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_text(text)
        return read_table(tmp_path / "a.csv")

    return read


def points(table):
    return table.curves.points.tobytes()


def timed(heading, first, second):
    return CLEAN.replace("mjd", heading).replace("60904.25", first).replace("60905.125", second)


def with_column(heading, *cells, text=CLEAN):
    return "\n".join(map(",".join, zip(text.splitlines(), (heading, *cells), strict=True)))


UNMARKED = CLEAN.replace(">21.5,", "21.5,0.36")
WIDE = ",".join(f"x{place}" for place in range(40))
SAME = {
    "UT Date": timed("UT Date", "2025-08-17 06:00", "2025-08-18 03:00 UT"),
    **{
        heading: timed(heading, "2025-08-17,6:00:00", "2025-08-18,03:00:00")
        for heading in ("Date,UT", "Date,Time", "UT Date,UT Time", "DATE-OBS,TIME-OBS")
    },
    "mjd beside a date and a clock": with_column("Date,UT", "2025-08-17,6:01", "2025-08-18,3:01"),
    "fraction of a day": timed("date", "2025-08-17.25", "2025 Aug. 18.125"),
    "month by name": timed("Date (UT)", "17 Aug 2025 06:00:00", '"August 18, 2025 03:00"'),
    "full exponent": timed("jd", "2.46090475E+06", "2.460905625e6"),
    **{
        f"error in {cell}": f"mjd,filter,mag\n60904.25,g,>21.5\n60905.125,r,{cell}\n"
        for cell in ("21.0 +/- 0.1", "21.0±0.1", "21.0 (0.1)", r"$21.0 \pm 0.1$")
    },
    "error in the heading": "mjd,filter,mag ± err\n60904.25,g,>21.5\n60905.125,r,21.0 ± 0.1\n",
    "spaces within cells": "date filter mag\n2025-08-17 06:00 g > 21.5\n"
    "2025-08-18 03:00 r 21.0 +/- 0.1\n",
    "tns": "ID,Obs-date,JD,Mag. / Flux,Err,Lim. Mag./Flux,Units,Filter,Tel / Inst,Remarks\n"
    "7,2025-08-17 06:00:00,2460904.75,,,21.5,ABMag,g-ZTF,P48_ZTF-Cam,[Last non detection]\n"
    "8,2025-08-18 03:00:00,2460905.625,21.0,0.1,,ABMag,r-ZTF,P48_ZTF-Cam,\n"
    "9,2025-08-19 03:00:00,2460906.625,20.0,0.1,,VegaMag,G-Gaia,Gaia,\n",
    **{
        f"limit by {word}": with_column(heading, word, "detection", text=UNMARKED)
        for heading, word in [
            ("type", "upper limit"),
            ("Result", "Non-detection"),
            ("flag", "UL"),
            ("Notes", "3-sigma upper limit"),
            ("l_mag", ">"),
        ]
    },
    "limit in a long export": with_column(
        f"name,type,{WIDE}", f"a,limit,{WIDE}", f"a,,{WIDE}", text=UNMARKED
    ),
    "system": with_column("System", "AB", "AB mag"),
    "converted": with_column("note", "", "from Vega to AB"),
    "source of the row": with_column("Source", "GCN 1", "Keck"),
    "capitals": CLEAN.replace(",g,", ",G,").replace(",r,", ",R,"),
}


@pytest.mark.parametrize("habit", SAME)
def test_habit_gives_the_clean_result(read, habit):
    table = read(SAME[habit])
    assert points(table) == points(read(CLEAN))
    assert table.object_ids == ["a"]


def banded(first, second):
    return CLEAN.replace(",g,", f",{first},").replace(",r,", f",{second},")


REFUSED = {
    with_column("System", "AB", "Vega"): "row 3, column 'System'.*not AB",
    with_column("Units", "ABMag", "mJy"): "row 3, column 'Units'.*not AB",
    with_column("Calibration", "", "Vega mags"): "row 3, column 'Calibration'.*not AB",
    with_column("note", "", "perhaps an upper limit"): "row 3, column 'note'.*may mark a limit",
    with_column("Source", "first", "second"): "row 3, column 'Source'.*object_id or origin",
    banded("G", "r"): "'G' may not be Sloan's g.*gaiaG",
    banded("G", "G"): "'G' may not be Sloan's g",
    banded("R", "I"): "'I' may not be Sloan's i.*bessellI",
    banded("ztfg", "R-band"): "'R-band' may not be Sloan's r",
    banded("BP", "RP"): "'RP' may not be Sloan's r",
    timed("jd", "2460904.75", "2.46E+06"): "row 3, column 'jd'.*lost its time of day",
    timed("mjd", "6.0904E+04", "60905.1"): "row 2, column 'mjd'.*lost its time of day",
    timed("date", "17 Aug 2025", "18 Aug 2025"): "row 2, column 'date'",
    timed("date", "17 Aug 25 06:00", "18 Aug 25 06:00"): "row 2, column 'date'",
    timed("Date,UT", "2025-08-17,06:00", "2025-08-18,"): "row 3, column 'Date and UT'",
    CLEAN.replace("21.0", "21.0 +/- 0.2"): "row 3, column 'mag'",
    CLEAN.replace(">", "<"): "row 2, column 'mag'.*write >",
    "mjd,filter,mag\n60905.1,r,21.0\n": "no column sigmapsf",
    "mjd,g,g_err,r,r_err\n60905.2,21.0,0.1,20.8,0.1\n": "a column for each band",
    "SIMPLE  = and no more": "unreadable as one fits table",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_what_could_be_misread_is_refused(read, text, message):
    with pytest.raises(BadInputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "column", ["Candidate first second", "Source GOTO25abc PS25xy", "Which 2025abc ATLAS25xy"]
)
def test_objects_stay_apart(read, column):
    heading, *names = column.split()
    assert read(with_column(heading, *names)).object_ids == names


@pytest.fixture
def astropy_table():
    return Table(
        {
            "mjd": [60904.25, 60905.125],
            "filter": ["g", "r"],
            "mag": np.ma.array([15, 21.0], mask=[True, False]),
            "err": np.ma.array([1, 0.1], mask=[True, False]),
            "limmag": [21.5, np.nan],
        }
    )


def test_astropy_table(read, astropy_table):
    clean = points(read(CLEAN))
    assert points(read_table(astropy_table)) == clean
    astropy_table["mjd"] = Time(astropy_table["mjd"], format="mjd").tai
    astropy_table["mag"].unit = units.mag
    astropy_table["ra"], astropy_table["dec"] = [1, 1] * units.hourangle, [2, 2] * units.deg
    table = read_table(QTable(astropy_table))
    assert table.curves.points["jd"].tolist() == [2460904.75, 2460905.625]
    np.testing.assert_equal(table.curves.points["mag"], [np.nan, 21])
    assert table.ra_deg == pytest.approx([15, 15])


@pytest.mark.parametrize("file_format", ["fits", "ascii.ipac"])
def test_astropy_file(read, astropy_table, tmp_path, file_format):
    astropy_table.write(tmp_path / "table", format=file_format)
    assert points(read_table(tmp_path / "table")) == points(read(CLEAN))


def test_fits_file_of_two_tables_is_refused(astropy_table, tmp_path):
    tables = [fits.table_to_hdu(astropy_table) for _ in range(2)]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(tmp_path / "two.fits")
    with pytest.raises(BadInputError, match="multiple tables"):
        read_table(tmp_path / "two.fits")
