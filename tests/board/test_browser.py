import csv
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect

from kilowatch.lab.night import KILONOVA_POSITION, demo_night
from kilowatch.lab.notices import Blob
from kilowatch.lightcurves.tables import read_table
from kilowatch.stream.follow_up import change_follow_up
from tests.board.shift import MERGER_JD, alert, open_shift

expect.set_options(timeout=90_000)  # a first run compiles
PHONE = {"width": 360, "height": 740}
MARKUP = "<img/src=x>\"'&amp;{{7*7}}</title></svg>"


@contextmanager
def command(*words, stop=signal.SIGINT, **variables):
    """Yields the address that it prints. It must then stop cleanly."""
    with subprocess.Popen(
        [sys.executable, "-m", "kilowatch", *words, "--port", "0"],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | variables,
    ) as process:
        try:
            yield next(
                found[0] for line in process.stdout if (found := re.search(r"http\S+", line))
            )
        finally:
            process.send_signal(stop)
        assert process.wait(60) == 0


def fits_a_phone(page):
    page.wait_for_load_state()  # for the style sheet
    page.set_viewport_size(PHONE)
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_live_demo_night(page):
    night = demo_night()
    with command("demo", "--board", "--pause", "2") as url:
        assert "2024-03-11" not in page.goto(url).text()
        expect(page.locator("#banners")).to_contain_text("SIMULATED")
        # From here on the page is never reloaded: it follows the night by itself.
        expect(page.locator("#priorities tbody tr").first).to_be_visible()
        expect(page.locator("#events")).to_contain_text(night.event_id)
        expect(page.locator("#status")).to_contain_text("Newest alert 2024-03-11 08")
        expect(page.locator(".first h2")).to_contain_text(night.kilonova_id)
        assert fits_a_phone(page)
        page.locator(".first .copy").last.click()
        copied = page.evaluate("navigator.clipboard.readText()")
        assert tuple(map(float, copied.split())) == KILONOVA_POSITION

        page.locator("#events h3 a").click()
        expect(page.locator(".sky .best title")).to_have_text(f"1. {night.kilonova_id}")
        assert fits_a_phone(page)
        inner, outer = (page.locator(f".sky .region{n}").bounding_box() for n in (50, 90))
        mark = page.locator(".sky .best circle").bounding_box()
        assert (
            outer["x"]
            < inner["x"]
            < mark["x"] + mark["width"] / 2
            < inner["x"] + inner["width"] / 2
        )
        with page.expect_download() as download:
            page.get_by_text("Download CSV").click()
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
        expect(page.locator("#candidates .object .id")).to_have_text([r["object_id"] for r in rows])

        page.locator(".sky .best").click()
        expect(page.locator("h1")).to_have_text(night.kilonova_id)
        expect(page.locator(".curve .dot.limit")).to_have_count(8)
        expect(page.locator(".curve .dot:not(.limit)")).to_have_count(6)
        expect(page.locator(".scores .priority circle")).to_have_count(6)
        expect(page.locator("#standings")).to_contain_text(f"{night.event_id}: a candidate")
        assert fits_a_phone(page)
    expect(page.locator("#lost")).to_contain_text("The board does not answer")
    expect(page.locator("h1")).to_have_text(night.kilonova_id)


def test_outside_text_stays_text(page, broker, tmp_path):
    names = [MARKUP, "..", "a/../b?c=%41&id=d#e", "=1+1", "javascript:x", "\\", "W" * 64]
    with (catalogue := tmp_path / "hosts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("name", "ra", "dec", "mpc"), (f"={MARKUP}", 180, 30, 100)])
    (table := tmp_path / "points.csv").write_text(
        f"jd,fid,magpsf,sigmapsf\n{MERGER_JD + 1},2,20,0.1\n"
    )
    hosts = {"catalogue": catalogue, "name_column": "name", "distance_column": "mpc"}
    with open_shift(broker, hosts=hosts) as shift:
        shift.announce("S1+a", Blob(180, 30), classification={MARKUP: 1})
        shift.send(*(alert(name, 0.3) for name in names))
        change_follow_up(shift.pipeline, read_table(table), MARKUP, MARKUP, remove=False)

        def shows_only_text():
            return not page.locator("img").count() and fits_a_phone(page)

        page.goto(shift.url)
        assert shows_only_text()
        page.locator("#events h3 a").click()
        expect(page.locator("#candidates .host").first).to_contain_text(f"={MARKUP}")
        assert shows_only_text()
        with page.expect_download() as download:
            page.get_by_text("Download CSV").click()
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
        assert {row["object_id"] for row in rows} == {*names, "'=1+1"} - {"=1+1"}
        assert {row["host"] for row in rows} == {f"'={MARKUP}"}

        for name in names:
            page.goto(shift.address("event", id="S1+a"))
            page.locator("#candidates").get_by_text(name, exact=True).click()
            expect(page.locator("h1")).to_have_text(name)
            assert page.title().startswith(name)
            assert shows_only_text()

        page.get_by_label("Object name").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#points tbody tr").first).to_contain_text(MARKUP)
        # What arrives by a refresh takes another way into the page.
        shift.send(alert(MARKUP, 2))
        expect(page.locator("#points tbody tr")).to_have_count(3)
        assert shows_only_text()
        page.goto(shift.address("object", id=f"{MARKUP}?"))
        expect(page.locator("#error")).to_contain_text("<img/src=x>")
        assert shows_only_text()


def test_the_page_outlasts_the_store(page, broker, start_redis):
    server = start_redis(password="not-for-the-page", appendonly="yes")
    with open_shift(broker, store={"url": server.url}) as shift:
        shift.announce("S1", Blob(180, 30))
        shift.send(alert("kept", 0.3))
    server.stop()
    variables = {"KILOWATCH_STORE__URL": server.url, "KILOWATCH_OUTPUT__KAFKA": json.dumps(broker)}
    with command("board", stop=signal.SIGTERM, **variables) as url:
        assert page.goto(url).status == 503
        expect(page.locator("h1")).to_have_text("The store is away")
        assert "not-for-the-page" not in page.content()
        server.start()
        expect(page.locator(".first")).to_contain_text("kept")
        server.stop()
        expect(page.locator("#lost")).to_contain_text("The store is away. This page was read at")
        expect(page.locator(".first")).to_contain_text("kept")
        server.start()
        expect(page.locator("#lost")).to_be_hidden()
