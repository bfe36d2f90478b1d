"""`kilowatch run` as a child process."""

import json
import sys
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from tests.servers.process import Server


def kilowatch_command(sections, *arguments):
    """A command line that passes the settings, given as a dict of sections, in variables."""
    variables = [f"KILOWATCH_{name.upper()}={json.dumps(keys)}" for name, keys in sections.items()]
    return ["env", *variables, sys.executable, "-m", "kilowatch", *arguments]


class Worker(Server):
    """Counts as started once it answers HTTP, ready or not."""

    def __init__(self, folder, sections):
        super().__init__(folder)
        self.sections = sections | {"metrics": {"port": self.port}}

    def command(self):
        return kilowatch_command(self.sections, "run")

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
