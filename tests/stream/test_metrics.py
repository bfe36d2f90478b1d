import random
import time
from collections import Counter
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry, Histogram

from kilowatch.stream.metrics import PRIORITY_BOUNDS, VETOES, Metrics


def verdict(preferred_class="SN", vetoes=(), kn_priority=0.0):
    return SimpleNamespace(preferred_class=preferred_class, vetoes=vetoes, kn_priority=kn_priority)


def value(metrics, name, **labels):
    return metrics.registry.get_sample_value(f"kilowatch_{name}", labels)


def test_the_funnel_adds_up_and_counts_a_veto_by_its_first_cause():
    generator, metrics, seen = random.Random(1), Metrics(), []
    for size in (0, 1, 300):
        batch = [
            verdict(
                generator.choice(["KN", "SN"]), generator.sample(VETOES, generator.randint(0, 2))
            )
            for _ in range(size)
        ]
        metrics.count_alerts(size + 5, {2: 3}, 2, batch)
        seen += batch
    funnel = metrics.funnel()
    assert (funnel.read, funnel.left_out, funnel.dead_lettered) == (316, {2: 9}, 6)
    assert funnel.vetoed == Counter(each.vetoes[0] for each in seen if each.vetoes)
    assert funnel.read == 9 + 6 + sum(funnel.vetoed.values()) + funnel.passed
    assert funnel.classes["KN"] == sum(each.preferred_class == "KN" for each in seen)
    assert sum(funnel.passed_classes.values()) == funnel.passed
    assert Metrics().funnel().read == 0


def test_a_packet_cannot_invent_labels():
    metrics = Metrics()
    metrics.count_alerts(100, dict.fromkeys(range(4, 104), 1), 0, [])
    assert metrics.funnel().left_out == {0: 100}


def test_priorities_fall_into_the_buckets_of_the_clients_own_histogram():
    generator, metrics, registry = random.Random(2), Metrics(), CollectorRegistry()
    priorities = [0.0, *PRIORITY_BOUNDS, *(generator.random() ** 4 for _ in range(500))]
    reference = Histogram("kilowatch_kn_priority", "", buckets=PRIORITY_BOUNDS, registry=registry)
    for priority in priorities:
        reference.observe(priority)
    batch = [verdict(kn_priority=priority) for priority in priorities] + [verdict(vetoes=["star"])]
    metrics.count_alerts(len(batch), {}, 0, batch)
    (family,) = registry.collect()
    for sample in family.samples:
        found = metrics.registry.get_sample_value(sample.name, sample.labels)
        assert found == pytest.approx(sample.value)


def test_lag_grows_while_a_batch_is_held_and_ends_with_an_empty_poll(monkeypatch):
    def at(seconds):
        monkeypatch.setattr(time, "time", lambda: seconds)

    metrics, stamps_ms = Metrics(), [990_000, -1, 999_000]
    at(1000)
    metrics.received("alerts", stamps_ms)
    at(1050)
    metrics.received("alerts", [])
    assert value(metrics, "lag_seconds", feed="alerts") == 60
    metrics.finished("alerts", stamps_ms)
    at(1100)
    assert value(metrics, "lag_seconds", feed="alerts") == 60
    assert value(metrics, "latency_seconds_sum") == 60 + 51
    metrics.received("alerts", [])
    assert value(metrics, "lag_seconds", feed="alerts") == 0
    assert value(metrics, "last_message_age_seconds", feed="alerts") == 100


def test_only_an_expected_feed_has_an_age():
    metrics = Metrics()
    assert value(metrics, "last_message_age_seconds", feed="heartbeat") is None
    metrics.expect("heartbeat")
    assert value(metrics, "last_message_age_seconds", feed="heartbeat") >= 0


def test_store_memory_is_the_fullest_nodes():
    metrics = Metrics()
    metrics.set_store_memory(
        [{"used_memory": 500, "maxmemory": 10_000}, {"used_memory": 90, "maxmemory": 100}]
    )
    assert value(metrics, "store_memory_bytes") == 90
    assert value(metrics, "store_memory_limit_bytes") == 100
