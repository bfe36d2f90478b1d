"""Each fault strikes in the middle of a search, which must end as if it had not."""

import json
import random

import pytest

from kilowatch.lab.notices import Blob
from tests.integration.deployment import Deployment, parts, search
from tests.integration.kills import survive_kills
from tests.scenes import alert, notice, row, standing
from tests.servers import wait_until


@pytest.fixture
def deployment(tmp_path, kafka, redis_server):
    with Deployment(tmp_path, kafka, redis_server.url) as made:
        yield made


def wait_until_down(worker, dependency, words=""):
    def is_down():
        state = json.loads(worker.get("/readyz"))["dependencies"].get(dependency, "")
        return state.startswith("down") and words in state

    wait_until(is_down)
    assert not worker.ready()
    assert json.loads(worker.get("/healthz"))["ok"]


def test_kill_9_at_random_moments(tmp_path, kafka, redis_server):
    survive_kills(tmp_path, kafka, redis_server.url, kills=4, seed=1)


def test_workers_joining_and_leaving(deployment):
    messages = search(random.Random(2), 300, events=4)
    workers = [deployment.worker()]
    for part, change in zip(parts(messages, 4), "++--", strict=True):
        deployment.send(part)
        if change == "+":
            workers.append(deployment.worker())
        else:
            workers[0].stop()
            assert workers.pop(0).process.returncode == 0
    deployment.assert_nothing_lost(messages)


def test_redis_restarted_and_then_full(deployment, redis_server):
    messages = search(random.Random(3), 200, events=4)
    first, second, third = parts(messages, 3)
    worker = deployment.worker()
    deployment.send(first)
    deployment.drain()

    redis_server.kill()
    deployment.send(second)
    wait_until_down(worker, "alerts_processing", "store")
    assert deployment.kafka.committed(deployment.prefix, deployment.alerts) <= len(first)
    redis_server.start()
    deployment.drain()

    redis_server.client.config_set("maxmemory", 1)
    deployment.send(third)
    wait_until_down(worker, "alerts_processing", "full")
    redis_server.client.config_set("maxmemory", 0)
    deployment.assert_nothing_lost(messages)
    wait_until(worker.ready)


def test_an_emptied_redis_forgets_no_event_retraction_or_candidate(deployment, redis_server):
    other = {"event_id": "S230601z"}
    before = [
        notice(),
        notice(**other),
        notice("RETRACTION", None, **other),
        alert("moved", ra=146),
    ]
    before += [alert("kept", ra=152, history=[row(-1)]), alert("old", ra=152)]
    deployment.worker()
    deployment.send(before)
    deployment.drain()
    before.append(alert("old", days=2, ra=152, history=[row(-1, 19)]))
    deployment.send(before[-1:])
    deployment.drain()

    redis_server.lose_data()
    redis_server.start()
    shifted = notice("UPDATE", Blob(154, 20), 30)
    after = [shifted, notice("UPDATE", minutes=99, **other), alert("new", ra=152)]
    deployment.send(after)

    deployment.assert_nothing_lost(before + after)
    assert {name for _, name in standing(deployment.read("gw"))} == {"kept", "new"}


def test_since_reads_the_alerts_of_an_emptied_redis_again(deployment, redis_server):
    messages = search(random.Random(4), 100)
    first, second = parts(messages, 2)
    worker = deployment.worker()
    deployment.send(first)
    deployment.drain()
    verdicts = len(deployment.read("classified"))
    worker.stop()
    redis_server.lose_data()
    redis_server.start()

    deployment.worker("--since", "2020-01-01")
    deployment.read("classified", at_least=2 * verdicts)
    deployment.send(second)
    deployment.assert_nothing_lost(messages)


def test_the_output_cluster_away_and_then_the_input_restarted(
    tmp_path, kafka, start_kafka, redis_server
):
    messages, output = search(random.Random(5), 200, events=4), start_kafka()
    first, second, third = parts(messages, 3)
    with Deployment(tmp_path, kafka, redis_server.url, output) as deployment:
        worker = deployment.worker()
        deployment.send(first)
        deployment.drain()

        output.kill()
        deployment.send(second)
        wait_until_down(worker, "alerts_processing", "cannot publish")
        assert kafka.committed(deployment.prefix, deployment.alerts) <= len(first)
        output.start()

        kafka.stop()
        wait_until_down(worker, "alerts")
        kafka.start()
        deployment.send(third)
        deployment.assert_nothing_lost(messages)
        wait_until(worker.ready)


@pytest.mark.parametrize("seed", [6, 7])
def test_every_order_ends_in_the_same_candidates_with_two_workers(deployment, seed):
    messages = search(random.Random(0), 150, events=4)
    repeated = messages + messages[::5]
    random.Random(seed).shuffle(repeated)
    workers = deployment.worker(), deployment.worker()
    wait_until(lambda: all(worker.ready() for worker in workers))
    for part in parts(repeated, 12):
        deployment.send(part)
    deployment.assert_nothing_lost(messages)


def test_three_workers_on_a_redis_cluster(tmp_path, kafka, redis_cluster):
    messages = search(random.Random(8), 400, events=4)
    with Deployment(tmp_path, kafka, redis_cluster.url, store={"cluster": True}) as deployment:
        workers = [deployment.worker() for _ in range(3)]
        for part in parts(messages, 8):
            deployment.send(part)
        deployment.assert_nothing_lost(messages)
        assert all(node.client.dbsize() > 20 for node in redis_cluster.nodes)
        assert all(worker.ready() for worker in workers)
        listed = deployment.command("gw", "candidates", "S2306000", "--json").splitlines()
        expected = [key for key in standing(deployment.read("gw")) if key[0] == "S2306000"]
        assert len(listed) == len(expected) > 0
