"""Prometheus, configured as in deploy/, scrapes the workers while they handle the demo night."""

import json
import math
import subprocess
from pathlib import Path

import yaml

from kilowatch.lab.night import demo_night
from tests.servers import Crew, kilowatch_command, unique_name, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"


def dashboard_queries():
    for path in DEPLOY.glob("grafana/dashboards/*.json"):
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                yield target["expr"].replace("$__rate_interval", "10m").replace("$__range", "10m")


def prometheus_config(crew):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{worker.port}" for worker in crew]}]
    return config


def test_every_dashboard_query_has_data_and_the_funnel_matches_the_topics(
    kafka, store, start_prometheus, tmp_path
):
    alerts, notices, heartbeat = (kafka.create_topic(partitions=3) for _ in range(3))
    prefix = unique_name()
    sections = {
        "alerts": {"kafka": kafka.properties, "topics": [alerts]},
        "notices": {"kafka": kafka.properties, "topics": [notices], "heartbeat_topic": heartbeat},
        "output": {"kafka": kafka.properties, "prefix": prefix},
        "store": store.settings,
        "gw": {"admit_mock": True},
    }
    crew = Crew(tmp_path, sections)
    prometheus = start_prometheus(prometheus_config(crew))

    def total(expression):
        return sum(value for _, value in prometheus.query(expression))

    def has_data(expression):
        return any(math.isfinite(value) for _, value in prometheus.query(expression))

    with crew:
        kafka.wait_for_members(prefix, alerts, len(crew))
        # A rate needs a sample from before the night.
        wait_until(lambda: total("kilowatch_build_info") == len(crew), what="the first scrape")
        subprocess.run(kilowatch_command(sections, "demo", "--feed", "--pause=0"), check=True)
        kafka.produce(alerts, [b"not a packet"])
        sent = kafka.count(alerts)
        assert sent == sum(len(step.packets) for step in demo_night().steps) + 1
        wait_until(lambda: total("kilowatch_latency_seconds_count") == sent, 180, "the night")
        wait_until(lambda: total("kilowatch_active_candidates"), what="a candidate")
        wait_until(lambda: total("kilowatch_lag_messages") == 0, what="the lag to end")

        queries = list(dashboard_queries())
        assert len(queries) > 30
        assert [query for query in queries if not has_data(query)] == []

        assert total("kilowatch_alerts_total") == total("kilowatch_alerts_read_total") == sent
        for outcomes, topic in (
            ("passed|vetoed", "classified"),
            ("passed", "priority"),
            ("dead_lettered", "dead-letter"),
        ):
            counted = total(f'kilowatch_alerts_total{{outcome=~"{outcomes}"}}')
            assert counted == kafka.count(f"{prefix}.{topic}") > 0
        assert total("max(kilowatch_active_events)") == 1
        ages = prometheus.query("kilowatch_last_message_age_seconds")
        assert {labels["feed"] for labels, _ in ages} == {"alerts", "notices", "heartbeat"}

        wait_until(lambda: total('ALERTS{alertname="KilowatchDeadLetters"}'), what="an alarm")
        store.stop()
        waiting = 'ALERTS{alertname="KilowatchDependencyDown", dependency="store"}'
        wait_until(lambda: total(waiting), what="the alarm of the store")
        rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
        assert "err" not in {rule["health"] for rule in rules}
