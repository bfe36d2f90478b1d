import subprocess
import sys
from contextlib import contextmanager

import pytest

from kilowatch.settings import Settings
from tests.made_records import candidate, environment, publish, verdict, withdrawn
from tests.notify.webhook import TOKEN, Webhook
from tests.servers import unique_name, wait_until


@pytest.fixture
def settings(kafka):
    settings = Settings(output={"kafka": kafka.properties, "prefix": unique_name()})
    for topic in ("gw", "priority"):
        kafka.create_topic(settings.output.topic(topic))
    return settings


@pytest.fixture
def notify(settings, tmp_path):
    @contextmanager
    def notify(*options, **urls):
        variables = {f"KILOWATCH_NOTIFY__URLS__{name.upper()}": url for name, url in urls.items()}
        variables |= {"KILOWATCH_STORE__FOLDER": str(tmp_path), "KILOWATCH_LOG__LEVEL": "debug"}
        log = tmp_path / "log"
        with log.open("w") as out:
            process = subprocess.Popen(
                [sys.executable, "-m", "kilowatch", "notify", *options],
                env=environment(settings) | variables,
                stdout=out,
                stderr=out,
            )
        try:
            wait_until(
                lambda: process.poll() is not None or log.read_text().count("following") == 2
            )
            yield process
        finally:
            process.kill()
            process.wait()
        assert TOKEN not in log.read_text()

    return notify


def test_endpoint_that_hangs_and_fails_loses_nothing_and_delays_nobody(settings, notify):
    with Webhook() as steady, Webhook("hang") as flaky:
        # This hang outlasts the test, so the other endpoint cannot have waited for it.
        with notify(flaky=flaky.url + "?rto=600", steady=steady.url):
            publish(settings.output, "gw", [candidate(), candidate(), withdrawn()])
            steady.titles(at_least=2)
            wait_until(lambda: flaky.attempts)
            publish(settings.output, "priority", [verdict("blind")])
            expected = steady.titles(at_least=3)
            assert flaky.attempts == 1
        # That one was killed in the middle of sending.
        with notify(flaky=flaky.url + "?rto=0.2"):
            wait_until(lambda: flaky.attempts >= 2)
            flaky.mode = "fail"
            wait_until(lambda: flaky.attempts >= 3)
            flaky.mode = "up"
            assert flaky.titles(at_least=3) == expected


def test_restart_repeats_nothing_and_misses_nothing(settings, notify):
    publish(settings.output, "gw", [candidate("before")])
    with Webhook() as hook:
        with notify(hook=hook.url) as process:
            publish(settings.output, "gw", [candidate("first")])
            hook.titles(at_least=1)
            process.terminate()
            assert process.wait() == 0
        publish(settings.output, "gw", [candidate("first"), candidate("meanwhile")])
        with notify(hook=hook.url) as process:
            hook.titles(at_least=2)
            process.terminate()
            process.wait()
        publish(settings.output, "gw", [candidate("last")])
        with notify("--from-beginning", hook=hook.url):
            names = [title.split()[0] for title in hook.titles(at_least=4)]
    assert names == ["first", "meanwhile", "before", "last"]


def test_trial_message_reports_each_endpoint(notify, tmp_path):
    with (
        Webhook() as up,
        Webhook("fail") as down,
        notify("--test", a=up.url, b=down.url) as process,
    ):
        assert (process.wait(), up.titles()) == (1, ["Kilowatch test"])
    assert "a: sent\nb: FAILED" in (tmp_path / "log").read_text()
