import gzip
import random
import re

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

from kilowatch.errors import BadInputError
from kilowatch.lightcurves.points import ALERT, LIMIT, NEGATIVE
from kilowatch.lightcurves.tables import read_table

HEADER = "object_id,jd,fid,magpsf,sigmapsf,diffmaglim"
ROWS = [
    "ZTF26aaaaaaa,2461000.625,1,,,20.5",
    "ZTF26aaaaaaa,2461001.75,1,19.25,0.125,20.25",
    "ZTF26aaaaaaa,2461002.875,2,19.5,0.25,20.75",
]
CLEAN = "\n".join([HEADER, *ROWS, ""])


@pytest.fixture
def read(tmp_path):
    def read(content, name="ZTF26aaaaaaa.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read


def contents(table):
    return table.object_ids, table.curves.stops.tolist(), table.curves.points.tobytes()


def test_clean_table(read):
    table = read(CLEAN)
    points = table.curves.curve(0)
    assert table.object_ids == ["ZTF26aaaaaaa"]
    assert points["jd"].tolist() == [2461000.625, 2461001.75, 2461002.875]
    assert points["kind"].tolist() == [LIMIT, ALERT, ALERT]
    assert points["band"].tolist() == [1, 1, 2]
    np.testing.assert_equal(points["mag"], [np.nan, 19.25, 19.5])
    np.testing.assert_equal(points["mag_err"], [np.nan, 0.125, 0.25])
    assert points["limit_mag"].tolist() == [20.5, 20.25, 20.75]
    assert np.isnan([*table.redshift, *table.merger_jd, *table.ra_deg]).all()
    assert (table.rows_read, table.left_out) == (3, {})


def each_line(change):
    return "\n".join(map(change, CLEAN.splitlines()))


def with_column(heading, *cells, text=CLEAN):
    return "\n".join(map(",".join, zip(text.splitlines(), (heading, *cells), strict=True)))


def with_bands(g, r):
    return CLEAN.replace(",1,", f",{g},").replace(",2,", f",{r},")


LIMIT_AS_MAG = CLEAN.replace(",,,20.5", ",20.5,,")
SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "capitals": CLEAN.replace(HEADER, HEADER.upper()),
    "words and units": CLEAN.replace(HEADER, "Object ID,JD (d),Filter,Mag [AB],Mag Err,Lim. mag"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "thousands": re.sub(r"2461(\d+\.\d+)", r'"2,461,\1"', CLEAN),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned": "# " + CLEAN.replace(",,,", ",nan,nan,").replace(",", "   "),
    "markdown": each_line(lambda line: f"| {line.replace(',', ' | ')} |").replace(
        "\n", "\n" + "|---" * 6 + "|\n", 1
    ),
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "title": 'Photometry, "first look"\n\n# columns: jd, fid, magpsf, sigmapsf\n' + CLEAN,
    "comments": "\n".join([HEADER, "# cloudy", ROWS[0], "#" + ROWS[0][:-1] + "9", *ROWS[1:]]),
    "commented header": "# " + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "units row": "\n".join([HEADER, ",d,,mag,mag,mag", *ROWS]),
    "joined files": "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "separator after rows": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "no id column": each_line(lambda line: line.partition(",")[2]),
    "id once": "\n".join([HEADER, ROWS[0], *(row[12:] for row in ROWS[1:])]),
    "names under another heading": CLEAN.replace("object_id", "which"),
    "other encoding in a remark": with_column("note", "é", "", "").encode("latin-1"),
    "other encoding in a comment": (CLEAN + "# é\n").encode("latin-1"),
    **{f"blank {word}": CLEAN.replace(",,,", f",{word},{word},") for word in ("NaN", "None", "--")},
    **{f"blank {word}": CLEAN.replace(",,,", f",{word},{word},") for word in ("99", "-999.0")},
    "limit with >": LIMIT_AS_MAG.replace("20.5", ">20.5"),
    "limit with infinite error": LIMIT_AS_MAG.replace("20.5,", "20.5,inf"),
    "limit by a flag": with_column("limit", "True", "False", "False", text=LIMIT_AS_MAG),
    "noise": with_column("snr", "1.2", "9", "0", text=CLEAN.replace(",,,", ",22,0.9,")),
    **{
        f"bands {g}": with_bands(g, r)
        for g, r in [("g", "r"), ("G", "R"), ("ZTF_g", "ZTF_r"), ("zg", "zr"), ("1.0", "2.0")]
    },
    "follow-up bands": with_bands("ps1::g", "r'"),
    "iso times": CLEAN.replace("jd", "UTC")
    .replace("2461000.625", "2025-11-21T03:00:00")
    .replace("2461001.75", "2025-11-22 06:00:00Z")
    .replace("2461002.875", "2025-11-23T10:00:00+01:00"),
    "alerce": ",oid,mjd,fid,magpsf,magpsf_corr,sigmapsf,sigmapsf_corr,isdiffpos,diffmaglim,rb\n"
    "0,ZTF26aaaaaaa,61001.25,1,19.25,17.1,0.125,100.0,1.0,20.25,0.1\n"
    "1,ZTF26aaaaaaa,61002.375,2,19.5,17.2,0.25,100.0,1.0,20.75,0.9\n"
    "0,,61000.125,1,,,,,,20.5,\n",
    "fink": "d:tag,i:diffmaglim,i:fid,i:isdiffpos,i:jd,i:magpsf,i:objectId,i:sigmapsf,v:g-r\n"
    "valid,20.75,2,t,2461002.875,19.5,ZTF26aaaaaaa,0.25,0.1\n"
    "badquality,20.25,1,,2461001.75,19.25,ZTF26aaaaaaa,0.125,\n"
    "upperlim,20.5,1,,2461000.625,,ZTF26aaaaaaa,,\n",
    "skyportal": "id,mjd,mag,magerr,limiting_mag,filter,instrument_name,snr,magsys,altdata,UTC\n"
    '71,61000.125,,,20.5,ztfg,ZTF,,ab,"{""a"": 1,\n""b"": 2}",x\n'
    "72,61001.25,19.25,0.125,20.25,ztfg,ZTF,8.7,ab,,x\n"
    "73,61002.375,19.5,0.25,20.75,sdssr,SEDM,4.3,ab,,x\n",
    "lasair": "MJD,filter,unforced_mag,unforced_mag_error,unforced_mag_status,diffmaglim\n"
    "61000.125,g,20.5,,limit,\n61001.25,g,19.25,0.125,positive,20.25\n"
    "61002.375,r,19.5,0.25,positive,20.75\n",
}


@pytest.mark.parametrize("variant", SAME)
def test_variant_gives_the_clean_result(read, variant):
    assert contents(read(SAME[variant])) == contents(read(CLEAN))


REFUSED = {
    "": "no header",
    CLEAN.encode("utf-16"): "saved as UTF-8",
    b"PAR1 and then nothing": "unreadable",
    CLEAN.replace("fid", "what"): r"no column fid \(or filter\) among 'object_id', 'jd', 'what'",
    CLEAN.replace("magpsf,", "mag,").replace("diffmaglim", "magnitude"): "'mag' and 'magnitude'",
    CLEAN.replace("19.5", "19.5?"): r"row 4, column 'magpsf': '19.5\?' is not a number",
    "Title\n\n" + CLEAN.replace("\n", "\n# a\n\n").replace("19.5", "x"): "row 12, column 'magpsf'",
    CLEAN.replace("19.5", "-16.5"): "row 4, column 'magpsf'.*apparent",
    CLEAN.replace("0.125", ""): "row 3, column 'sigmapsf'.*limit",
    CLEAN.replace("0.125", "0"): "row 3, column 'sigmapsf'",
    CLEAN.replace("2461001.75", "61001.75"): "row 3, column 'jd'.*mjd",
    CLEAN.replace("2461001.75", ""): "row 3, column 'jd': an empty cell",
    CLEAN.replace("jd", "date").replace("2461", "45"): "row 2, column 'date'.*MJD",
    CLEAN.replace("jd", "date").replace("2461000.625", "01/02/2026 03:00"): "row 2, column 'date'",
    CLEAN.replace("jd", "date").replace("2461000.625", "2026-02-01"): "row 2, column 'date'",
    CLEAN.replace("19.25", "19,25"): "row 3 has 7 cell",
    CLEAN.replace(",", " "): "row 2 has 4 cell.*nan",
    CLEAN + '# a,"b\n' + ROWS[0] + "\n": "row 5",
    with_bands(0, 1): "row 2, column 'fid': '0'",
    with_bands("r", "R"): "row 4, column 'fid': 'R' may not be Sloan's",
    with_bands("V", "R"): "row 4, column 'fid': 'R' may not be Sloan's",
    with_bands("u", "z"): "no row is",
    CLEAN + ROWS[0].lower(): "row 5, column 'object_id'.*also spelt",
    CLEAN + "b,2461000.5,1,,,20\n,2461000.5,1,,,20": "row 6, column 'object_id'",
    CLEAN + "a\x1b[2J,2461000.5,1,,,20": "row 5.*control character",
    (CLEAN + "é,2461000.5,1,,,20").encode("latin-1"): "row 5.*not UTF-8",
    with_column("magsys", "ab", "vega", "ab"): "row 3, column 'magsys'",
    with_column("isdiffpos", "", "t", "maybe"): "row 4, column 'isdiffpos'",
    with_column("redshift", "0.1", "0.1", "0.2"): "row 4, column 'redshift'.*other rows",
    with_column("ra", "1", "1", "1"): "no column dec",
    with_column("ra,dec", "1,2", "1,91", "1,2"): "row 3, column 'dec'",
    with_column("ra,dec", "1,2", "1,2", "9,2", text=SAME["no id column"]): "row 4.*object_id",
}


@pytest.mark.parametrize(("content", "message"), REFUSED.items(), ids=REFUSED.values())
def test_ambiguous_table_is_refused_with_its_place(read, content, message):
    with pytest.raises(BadInputError, match=r"ZTF26aaaaaaa\.csv: .*" + message):
        read(content)


def test_missing_file(tmp_path):
    with pytest.raises(BadInputError, match="No such file"):
        read_table(tmp_path / "absent.csv")


def test_other_containers(read, tmp_path):
    clean = contents(read(CLEAN))
    frame = pd.read_csv(tmp_path / "ZTF26aaaaaaa.csv")
    assert contents(read(gzip.compress(CLEAN.encode()), "a.csv.gz")) == clean
    assert contents(read(frame.to_parquet(), "a.parquet")) == clean
    assert contents(read_table(frame.to_dict("list"))) == clean
    assert contents(read_table(frame.astype({"object_id": "category"}))) == clean
    assert contents(read_table(frame.set_index("object_id"))) == clean
    assert contents(read_table(frame.reindex([2, 7, 1, 0]))) == clean
    times = pd.to_datetime(frame.pop("jd"), unit="D", origin="julian")
    assert contents(read_table(frame.assign(utc=times))) == clean
    with pytest.raises(BadInputError, match="32 bits"):
        read_table(frame.assign(jd=np.float32(2461000.6)))


@pytest.mark.parametrize("signs", ["t f", "1 0", "1 -1", "1.0 -1.0", "True False"])
def test_negative_detection(read, signs):
    table = read(with_column("isdiffpos", "f", *signs.split()))
    assert table.curves.points["vetoes"].tolist() == [0, 0, NEGATIVE]


def test_optional_columns(read):
    table = read(
        with_column(
            "RA,Dec,z,merger_mjd,Distance (Mpc),distance_err_mpc,instrument,origin",
            ",,,,,,,",
            "10:00:00,-00:30:00,0.03,61000.5,140,30,SEDM,fp",
            "10:00:00.24,\u221200:30:00,-999,,140,,,LT",
        )
    )
    assert table.ra_deg == pytest.approx([150, 150, 150.001])
    assert table.dec_deg == pytest.approx([-0.5] * 3)
    assert table.curves.points["dec_steps"].tolist() == [0, -5_000_000, -5_000_000]
    assert table.origins.tolist() == ["", "SEDM", "LT"]
    assert (table.redshift[0], table.merger_jd[0]) == (0.03, 2461001)
    assert (table.distance_mpc[0], table.distance_err_mpc[0]) == (140, 30)


def test_rows_left_out_are_counted(read):
    more = [f"ZTF26aaaaaaa,2461003,{rest}" for rest in ("sdssz,19,0.1,", "1,,,", "2,,,-999")]
    table = read("\n".join([HEADER, *ROWS, *more, ROWS[1]]))
    assert contents(table) == contents(read(CLEAN))
    assert table.left_out == {
        "in band 'sdssz'": 1,
        "with neither a magnitude nor a limit": 2,
        "repeating an exposure": 1,
    }


def test_of_one_exposure_the_detection_with_the_larger_candid_wins(read):
    rows = ["a,2461000,1,,,20,", "a,2461000,1,18,0.1,20,3000000000000000001"]
    table = read(
        "\n".join([f"{HEADER},candid", "a,2461000,1,19,0.2,20,3000000000000000002", *rows])
    )
    assert table.curves.points["mag"].tolist() == [19]


@pytest.mark.parametrize("seed", range(5))
def test_row_order_does_not_matter(read, seed):
    pick = random.Random(seed).choice
    rows = [
        f"{pick('abc')},246100{pick('012')},{pick('12')},{pick([',', '19,0.1', '19,0.2'])},"
        f"{pick(['20', '21'])},{pick(['1,2', '1.001,2', ','])},{pick(['LT', 'NOT'])}"
        for _ in range(80)
    ]
    results = []
    for _ in range(2):
        random.Random(seed).shuffle(rows)
        table = read("\n".join([f"{HEADER},ra,dec,origin", *rows]))
        results.append((contents(table), table.origins.tolist(), table.ra_deg.tobytes()))
    assert results[0] == results[1]
    assert table.left_out["repeating an exposure"] >= 80 - 18


def test_real_photometry_is_read_whole(test_data):
    path = test_data / "data/lightcurves/unlabelled_photometry.parquet"
    rows = pyarrow.parquet.read_table(path).to_pandas().sort_values(["object_id", "jd", "fid"])
    table = read_table(path)
    assert np.array(table.object_ids)[table.owners].tolist() == rows["object_id"].tolist()
    np.testing.assert_array_equal(table.curves.points["mag"], rows["magpsf"])
    np.testing.assert_array_equal(table.curves.points["vetoes"], rows["isdiffpos"].isin(["f"]))
