"""A server as a child process."""

import random
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path

# Below the ports that the kernel lends to clients, so a stopped server finds its own still free.
PORTS = range(10_000, 32_000)
_ports_given = set()


class MissingProgramError(Exception):
    """A test that needs the program is skipped."""


def program(name):
    if path := shutil.which(name):
        return path
    raise MissingProgramError(f"{name} is not installed")


def free_port():
    while True:
        port = random.SystemRandom().choice(PORTS)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def unique_name(stem="test"):
    """For a topic, prefix or group on a server that several tests share."""
    return f"{stem}-{secrets.token_hex(4)}"


def wait_until(condition, timeout_s=60, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what or condition.__name__}")
        time.sleep(0.05)
    return value


class Server:
    """Keeps its port and its folder through stop(), kill() and start()."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        self.port = free_port()
        self.process = None

    def command(self):
        raise NotImplementedError

    def answers(self):
        raise NotImplementedError

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        if self.running:
            return
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        name = type(self).__name__
        try:
            wait_until(lambda: not self.running or self.answers(), 120, f"{name} to start")
        except BaseException:
            self.kill()
            raise
        if not self.running:
            raise RuntimeError(f"{name} did not start:\n{self.log.read_text()[-3000:]}")

    def stop(self):
        """A clean shutdown."""
        if self.running:
            self.process.terminate()
            self.process.wait(60)

    def kill(self):
        if self.running:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Servers:
    """Several servers, started and stopped as one."""

    def __init__(self, servers):
        self._servers = list(servers)

    def __iter__(self):
        return iter(self._servers)

    def __len__(self):
        return len(self._servers)

    def start(self):
        for server in self:
            server.start()

    def stop(self):
        for server in self:
            server.stop()

    def kill(self):
        for server in self:
            server.kill()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
