import re
from pathlib import Path

import pytest

from kilowatch.errors import KilowatchError
from kilowatch.settings import Settings, load_settings
from kilowatch.stream.kafka import consumer_config, producer_config


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "kilowatch.toml").write_text(text)
        return load_settings(tmp_path / "kilowatch.toml")

    return from_text


def test_variables_override_the_file_key_by_key(load, monkeypatch):
    monkeypatch.setenv("KILOWATCH_GW__ADMIT_DAYS", "2")
    monkeypatch.setenv("KILOWATCH_ALERTS__KAFKA__SASL_PASSWORD", "from-variable")
    monkeypatch.setenv("KILOWATCH_ALERTS__KAFKA__GROUP_ID", "from-variable")
    monkeypatch.setenv("KILOWATCH_ALERTS__KAFKA__CLIENT_ID", "from-variable")
    settings = load(
        '[gw]\nadmit_days = 3\nfollow_days = 9\n[alerts.kafka]\nbootstrap.servers = "b:1"\n'
        'group.id = "from-file"\n"client.id" = "from-file"\n"check.crcs" = true'
    )
    assert (settings.gw.admit_days, settings.gw.follow_days) == (2, 9)
    config = consumer_config(settings.alerts.kafka, "default")
    assert (config["bootstrap.servers"], config["check.crcs"]) == ("b:1", "true")
    assert {config[name] for name in ("sasl.password", "group.id", "client.id")} == {
        "from-variable"
    }
    assert "from-variable" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[gw]\nadmit_day = 3", "gw.admit_day: unknown key"),
        ("[redis]\nurl = 'secret'", "redis: unknown key"),
        ("[classifier]\nthreshold = 40", "classifier.threshold"),
        ("[alerts]\nprogramids = [1, 2]", "output.prefix"),
        ("[alerts]\ntopics = ['ztf_*']", "a pattern starts with ^"),
        ("[gw", "cannot read the settings"),
    ],
)
def test_bad_settings_are_named_without_their_values(load, text, cause):
    with pytest.raises(KilowatchError, match=re.escape(cause)) as caught:
        load(text)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("variable", ["KILOWATCH_REDIS_URL", "KILOWATCH_GW__NOTHING"])
def test_unknown_variables_are_errors(monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    with pytest.raises(KilowatchError, match=r"not a setting|unknown key"):
        load_settings()


def test_a_tilde_is_the_home_folder(load):
    assert load('store.folder = "~/kw"').store.folder == Path.home() / "kw"
    with pytest.raises(KilowatchError, match=r"store\.folder.*names no user"):
        load('store.folder = "~nobody-at-all/kw"')


def test_no_default_points_outside():
    settings = load_settings()
    assert consumer_config(settings.alerts.kafka, "g")["bootstrap.servers"] == "127.0.0.1:9092"
    assert (settings.store.url, settings.notices.kafka) == (None, {})
    assert settings.metrics.host == "127.0.0.1"


def test_no_property_can_commit_an_alert_before_its_verdict_is_safe(load):
    kafka = load(
        '[alerts.kafka]\n"enable.auto.offset.store" = true\nacks = 0\nauto.offset.reset = "latest"'
    ).alerts.kafka
    assert consumer_config(kafka, "g")["auto.offset.reset"] == "earliest"
    assert consumer_config(kafka, "g")["enable.auto.offset.store"] is False
    assert producer_config(kafka)["acks"] == "all"


def test_the_manual_names_every_setting():
    manual = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    names = [
        f"{section}.{key}"
        for section, field in Settings.model_fields.items()
        for key in field.annotation.model_fields
    ]
    assert [name for name in names if f"`{name}`" not in manual] == []
