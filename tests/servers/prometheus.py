"""Prometheus."""

import json
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import urlopen

from tests.servers.process import Server, program


class Prometheus(Server):
    """`config` is the content of prometheus.yml, as a dict."""

    def __init__(self, folder, config):
        self.binary = program("prometheus")
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        (self.folder / "prometheus.yml").write_text(json.dumps(config))

    def command(self):
        return [
            self.binary,
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]

    def answers(self):
        try:
            with urlopen(f"{self.url}/-/ready", timeout=5):
                return True
        except URLError:
            return False

    def api(self, path, **parameters):
        with urlopen(f"{self.url}/api/v1/{path}?{urlencode(parameters)}", timeout=30) as answer:
            return json.load(answer)["data"]

    def query(self, expression):
        """(labels, value) of each series, now."""
        found = self.api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]
