"""`kilowatch run` as a child process."""

import json
import re
import sys
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from tests.servers.process import Server, Servers, unique_name


def kilowatch_command(sections, *arguments):
    """A command line that passes the settings, given as a dict of sections, in variables."""
    variables = [f"KILOWATCH_{name.upper()}={json.dumps(keys)}" for name, keys in sections.items()]
    return ["env", *variables, sys.executable, "-m", "kilowatch", *arguments]


class Worker(Server):
    """Counts as started once it answers HTTP, ready or not."""

    def __init__(self, folder, sections, *arguments):
        super().__init__(folder)
        self.arguments = arguments
        self.sections = sections | {"metrics": {"port": self.port}}

    def command(self):
        return kilowatch_command(self.sections, "run", *self.arguments)

    def get(self, path):
        """The body, whatever the status."""
        try:
            with urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as answer:
                return answer.read().decode()
        except HTTPError as error:
            return error.read().decode()

    def answers(self):
        try:
            return bool(self.get("/healthz"))
        except URLError:
            return False

    def ready(self):
        return json.loads(self.get("/readyz"))["ok"]

    def alive(self):
        return json.loads(self.get("/healthz"))["ok"]

    def dependencies(self):
        return json.loads(self.get("/readyz"))["dependencies"]

    def metric(self, series):
        found = re.search(rf"^kilowatch_{re.escape(series)} (\S+)$", self.get("/metrics"), re.M)
        return float(found[1]) if found else 0


def worker_count(sections):
    return 3 if sections["store"].get("cluster") else 1


class Crew(Servers):
    """The workers of one group: three on a Redis Cluster, else one."""

    def __init__(self, folder, sections, *arguments):
        super().__init__(
            Worker(Path(folder, unique_name("worker")), sections, *arguments)
            for _ in range(worker_count(sections))
        )

    def stop(self):
        super().stop()
        assert [worker.process.returncode for worker in self] == [0] * len(self)

    def ready(self):
        return all(worker.ready() for worker in self)

    def total(self, series):
        return sum(worker.metric(series) for worker in self)

    def logs(self):
        return "".join(worker.log.read_text() for worker in self)
