"""`kilowatch check` on real servers: each fault is found, and its cure works."""

import json
import re
import subprocess
from datetime import UTC, datetime

import pytest
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from kilowatch.errors import KilowatchError
from kilowatch.settings import OutputSettings, Settings
from kilowatch.stream.check import check_settings, check_store
from kilowatch.stream.check_kafka import check_alerts, check_notices, check_output
from kilowatch.stream.connect import connect_store
from kilowatch.stream.topics import ensure_topics
from tests.servers import free_port, kilowatch_command, unique_name, wait_until
from tests.servers.kafka import WITH_ACLS


def faults(check, **sections):
    return [finding for finding in check(Settings(**sections)) if finding.level != "ok"]


def kilowatch_check(*options, **sections):
    command = kilowatch_command(sections, "check", *options)
    return subprocess.run(command, capture_output=True, text=True)


def test_a_sound_deployment_passes_and_is_left_as_it_was(kafka, store):
    prefix = unique_name()
    done = kilowatch_check(
        "--json",
        alerts={"kafka": kafka.properties, "topics": [kafka.create_topic()]},
        notices={"kafka": kafka.properties, "topics": [kafka.create_topic()]},
        output={"kafka": kafka.properties, "prefix": prefix},
        store=store.settings,
    )
    assert (done.returncode, done.stderr) == (0, "")
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert {each["level"] for each in findings} == {"ok"}
    assert {each["part"] for each in findings} == {
        "settings",
        "alerts",
        "notices",
        "output",
        "store",
    }
    assert not any(name.startswith(prefix) for name in kafka.topics())
    assert not any(node.client.dbsize() for node in store.nodes)


def test_each_failed_connection_has_its_own_cure_and_shows_no_secret(kafka, start_store):
    store = start_store(password="right")
    untrusting = {k: v for k, v in kafka.secure_properties.items() if k != "ssl.ca.location"}
    done = kilowatch_check(
        alerts={"kafka": kafka.secure_properties | {"sasl.password": "mistyped-one"}},
        notices={"kafka": untrusting},
        output={"kafka": {"bootstrap.servers": f"127.0.0.1:{free_port()}"}},
        store=store.settings | {"url": store.url.replace("right", "mistyped-two")},
    )
    assert done.returncode == 1
    cures = dict(re.findall(r"^problem +(\w+) .*\n +To mend: (.*)", done.stdout, re.M))
    assert "credentials" in cures["alerts"]
    assert "ssl.ca.location" in cures["notices"]
    assert "broker runs" in cures["output"]
    assert "password" in cures["store"]
    assert "mistyped" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("check", "section"),
    [(check_alerts, "alerts"), (check_notices, "notices"), (check_output, "output")],
)
def test_a_misspelt_property_is_named(check, section):
    properties = {"bootstrap.servers": f"127.0.0.1:{free_port()}", "sasl.pasword": "x"}
    with pytest.raises(KilowatchError, match=rf"{section}\.kafka: .*sasl\.pasword"):
        faults(check, **{section: {"kafka": properties}})


def test_the_host_catalogue_is_judged_as_a_worker_would(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "galaxies.csv").write_text("name,ra,dec,distance_mpc\nNGC 1,10,20,100\n")
    hosts = {"catalogue": "~/galaxies.csv"}
    assert not faults(check_settings, hosts=hosts)
    with pytest.raises(KilowatchError, match="has no row"):
        faults(check_settings, hosts=hosts | {"min_distance_mpc": 500})


def test_input_topics(kafka):
    def alert_faults(*topics):
        return faults(check_alerts, alerts={"kafka": kafka.properties, "topics": topics})

    name = kafka.create_topic(config={})
    assert not alert_faults(name, f"^{name[:-1]}[0-9a-f]$")
    assert [each.level for each in alert_faults(f"{name}x", f"^{name}x")] == ["problem", "warning"]
    with pytest.raises(KilowatchError, match=r"\[0-9\]"):
        alert_faults(r"^ztf_\d+")
    (small,) = faults(check_notices, notices={"kafka": kafka.properties, "topics": [name]})
    assert "max.message.bytes" in small.cure


def test_the_cure_of_an_output_topic_mends_it(kafka):
    output = {"kafka": kafka.properties, "prefix": unique_name()}
    name = kafka.create_topic(f"{output['prefix']}.notices", config={"retention.bytes": "1000000"})
    (fault,) = faults(check_output, output=output)
    assert fault.level == "problem"
    entries = [
        ConfigEntry(*pair.split("="), incremental_operation=AlterConfigOpType.SET)
        for pair in fault.cure.split("--add-config ")[1].split(",")
    ]
    admin = kafka.admin()
    resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=entries)
    admin.incremental_alter_configs([resource])[resource].result(30)
    wait_until(lambda: not faults(check_output, output=output))

    output["kafka"] = kafka.properties | {"message.max.bytes": 1_000_000}
    (fault,) = faults(check_output, output=output)
    assert "message.max.bytes" in fault.cure


def test_missing_rights_and_missing_nights(start_kafka):
    kafka = start_kafka(broker=WITH_ACLS, secure=True)
    user = {"kafka": kafka.secure_properties}

    def cures(check, **sections):
        return " ".join(fault.cure for fault in faults(check, **sections))

    assert "group.id" in cures(check_alerts, alerts=user)
    assert "alerts.topics" in cures(check_alerts, alerts=user)
    assert cures(check_output, output=user).count("--create") == 6
    assert "group.id in output.kafka" in cures(check_output, output=user)

    kafka.create_topic(f"ztf_{datetime.now(UTC):%Y%m%d}_programid1")
    ensure_topics(kafka.admin(), OutputSettings())
    kafka.allow("GROUP", "kilowatch", "READ")
    kafka.allow("TOPIC", "ztf_", "DESCRIBE")
    kafka.allow("TOPIC", "kilowatch.", "WRITE")
    wait_until(lambda: cures(check_output, output=user).count("for READ") == 2)
    assert cures(check_output, output=user).count("DESCRIBE_CONFIGS") == 6
    assert cures(check_alerts, alerts=user) == "ask the cluster's owner for READ on that topic"

    kafka.allow("TOPIC", "ztf_", "READ")
    wait_until(lambda: not faults(check_alerts, alerts=user))


def test_the_cures_of_a_careless_redis_mend_it(store):
    server, store = store.nodes[-1], store.settings
    for pair in ("appendonly", "no"), ("maxmemory", 0), ("maxmemory-policy", "volatile-lru"):
        server.configure(*pair)
    eviction, persistence, limit = faults(check_store, store=store)
    assert [eviction.level, persistence.level, limit.level] == ["problem", "problem", "warning"]
    for fault in (eviction, persistence):
        server.client.execute_command(*fault.cure.split(",")[0].split())
    server.configure("maxmemory", "100mb")
    assert not faults(check_store, store=store)
    server.configure("maxmemory", "500kb")
    (full,) = faults(check_store, store=store)
    assert (full.level, "maxmemory" in full.cure) == ("problem", True)


def test_every_node_of_a_cluster_is_examined(redis_cluster):
    store = redis_cluster.settings
    assert not faults(check_store, store=store)
    last = redis_cluster.nodes[-1]
    last.configure("maxmemory-policy", "allkeys-lru")
    (fault,) = faults(check_store, store=store)
    assert str(last.port) in fault.text
    for node in redis_cluster.nodes:
        assert "store.cluster" in faults(check_store, store={"url": node.url})[0].cure


def test_the_embedded_store_passes_unless_it_holds_other_programmes(tmp_path, embedded_store):
    store = {"folder": tmp_path}
    assert not faults(check_store, store=store)
    private = Settings(store=store, alerts={"programids": [1, 2]}, output={"prefix": "private"})
    with connect_store(private) as opened:
        opened.check_format(claim=True)
    with pytest.raises(KilowatchError, match="programids"):
        faults(check_store, store=store)


def test_a_cluster_that_has_never_had_a_group(start_kafka, tmp_path):
    cluster = {"kafka": start_kafka().properties}
    sections = {"alerts": cluster, "output": cluster, "store": {"folder": str(tmp_path)}}
    done = subprocess.run(kilowatch_command(sections, "check"), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
