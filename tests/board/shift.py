"""A board over a store that the real pipeline fills, for tests and the benchmark."""

import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from itertools import count
from urllib.parse import urlencode

from kilowatch.board.server import listen, serve_board
from kilowatch.gw.notices import notice_from_skymap
from kilowatch.lab.notices import skymap_fits
from kilowatch.lab.packets import alert_record, packet
from kilowatch.settings import settings_from
from kilowatch.stream.connect import connect_store
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.packets import Packet
from kilowatch.stream.pipeline import Pipeline
from kilowatch.stream.science import Science
from kilowatch.stream.sinks import KafkaSink
from kilowatch.times import jd_from_time

MERGER = datetime(2024, 3, 9, 2, 30, tzinfo=UTC)
MERGER_JD = jd_from_time(MERGER)
_candids = count(1)
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def alert(object_id, days, ra=180.0, dec=30.0, history=(), **fields):
    row = {"candid": next(_candids), "jd": MERGER_JD + days, "fid": 2, "magpsf": 19.5}
    return packet(alert_record(object_id, row | {"ra": ra, "dec": dec} | fields, history))


def fetch(url, method="GET", **headers):
    """The reply, whatever its status, with its body in `text`."""
    try:
        reply = _direct.open(urllib.request.Request(url, None, headers, method=method), timeout=60)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        reply.text = reply.read().decode()
    return reply


class _Sections(HTMLParser):
    def __init__(self):
        super().__init__()
        self.texts, self._name = {}, None

    def handle_starttag(self, tag, attributes):
        name = dict(attributes).get("id")
        if tag == "section" or name in ("banners", "status", "vetoed"):
            self._name = name

    def handle_data(self, data):
        self.texts[self._name] = self.texts.get(self._name, "") + data


class Shift:
    def __init__(self, settings, store, url):
        self.settings, self.store, self.url = settings, store, url
        science, sink = Science.load(settings), KafkaSink(settings.output)
        self.pipeline = Pipeline(settings, science, store, sink, Metrics(), lambda: None)
        self._hours = count(1)

    def send(self, *alerts):
        self.pipeline.process_alerts(Packet(each, "test") for each in alerts)
        assert self.pipeline.metrics.funnel().dead_lettered == 0

    def announce(self, event_id, blob_or_fits, **changes):
        fits = blob_or_fits if isinstance(blob_or_fits, bytes) else skymap_fits(blob_or_fits)
        created = MERGER + timedelta(hours=next(self._hours))
        notice = notice_from_skymap(fits, event_id, MERGER, created)
        for name, value in changes.items():
            setattr(notice.event, name, value)
        self.pipeline.apply_notice(notice)
        return notice

    def address(self, page="", **query):
        return f"{self.url}{page}?{urlencode(query)}"

    def read(self, page="", **query):
        """The text of each part of a page, by its id."""
        parser = _Sections()
        parser.feed(fetch(self.address(page, **query)).text)
        return {name: " ".join(text.split()) for name, text in parser.texts.items()}


@contextmanager
def open_shift(kafka, host_names=(), simulated=False, **sections):
    """Without a `store` section, the store is a temporary one."""
    output = {"kafka": kafka} | sections.pop("output", {})
    settings = settings_from({"output": output} | sections)
    with (
        connect_store(settings, temporary="store" not in sections) as store,
        serve_board(
            settings, store, listen("127.0.0.1", 0), host_names, simulated=simulated
        ) as url,
    ):
        yield Shift(settings, store, url)
