"""The deployment files, by their own checkers and against Kilowatch's settings."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from kilowatch.settings import load_settings
from kilowatch.stream.health import Health
from kilowatch.stream.metrics import Metrics

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
MANIFESTS = sorted(DEPLOY.glob("kubernetes/*.yaml"))
PASSWORDS = {"REDIS_PASSWORD": "one", "GRAFANA_PASSWORD": "two"}


def run(name, *arguments, check=True, **variables):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run(
        [name, *arguments], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def compose_config(**options):
    arguments = ["--env-file", os.devnull, "--profile", "demo", "config", "--format", "json"]
    return run("docker-compose", *arguments, **options)


def alert_rules():
    groups = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"] if "alert" in rule]


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests():
    run("promtool", "check", "config", "deploy/prometheus/prometheus.yml")
    run("promtool", "test", "rules", "tests/deploy/rules_test.yml")


def test_every_alarm_has_a_test_and_a_runbook_entry():
    tested = (ROOT / "tests/deploy/rules_test.yml").read_text()
    entries = re.findall(r"^## (Kilowatch\w+)$", (ROOT / "docs/runbook.md").read_text(), re.M)
    assert entries == [rule["alert"] for rule in alert_rules()]
    for rule in alert_rules():
        assert f'alertname="{rule["alert"]}"' in tested
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


def test_the_rules_use_only_real_metrics_and_the_manual_lists_them_all():
    families = [*Metrics().registry.collect(), *Health([]).collect()]
    served = {
        family.name + ("_total" if family.type == "counter" else "")
        for family in families
        if family.name.startswith("kilowatch_")
    }
    assert set(re.findall(r"\bkilowatch_\w+", (ROOT / "docs/monitoring.md").read_text())) == served
    used = re.findall(r"(?<!:)\bkilowatch_\w+", (DEPLOY / "prometheus/rules.yml").read_text())
    assert set(used) <= served


def test_hadolint_accepts_the_dockerfile():
    run("hadolint", "Dockerfile")


def test_compose_publishes_only_on_loopback_and_its_workers_settings_load(monkeypatch):
    services = json.loads(compose_config(**PASSWORDS).stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}

    def settings_of(service):
        with monkeypatch.context() as patch:
            for name, value in service["environment"].items():
                patch.setenv(name, value)
            return load_settings(Path(service["volumes"][0]["source"]))

    real, demo = settings_of(services["worker"]), settings_of(services["demo-worker"])
    assert (real.gw.admit_mock, demo.gw.admit_mock) == (False, True)
    assert real.output.prefix != demo.output.prefix
    assert real.store.url != demo.store.url


@pytest.mark.parametrize("name", PASSWORDS)
def test_compose_has_no_built_in_password(name):
    done = compose_config(check=False, **PASSWORDS | {name: ""})
    assert done.returncode
    assert name in done.stderr


def test_the_manifests_follow_kubernetes_schemas():
    done = run("kubernetes-validate", "--strict", *MANIFESTS)
    resources = [each for path in MANIFESTS for each in yaml.safe_load_all(path.read_text())]
    assert done.stdout.count("passed") == len(resources)


def test_the_config_maps_settings_load(tmp_path):
    files = yaml.safe_load((DEPLOY / "kubernetes/settings.yaml").read_text())["data"]
    (path := tmp_path / "kilowatch.toml").write_text(files["kilowatch.toml"])
    assert "bootstrap.servers" in load_settings(path).output.kafka


@pytest.mark.parametrize(
    ("feed", "secret"), [("gcn", "sasl.oauthbearer.client.secret"), ("scimma", "sasl.password")]
)
def test_an_example_takes_its_secret_from_the_variable_that_it_names(feed, secret, monkeypatch):
    path = DEPLOY / f"settings/{feed}.toml"
    for variable in re.findall(r"KILOWATCH_NOTICES\w+", path.read_text()):
        monkeypatch.setenv(variable, "1e5")
    properties = load_settings(path).notices.kafka
    assert properties[secret].get_secret_value() == "1e5"
    assert feed in properties["bootstrap.servers"].get_secret_value()
