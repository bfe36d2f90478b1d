"""Workers killed at random moments. The long form: python -m tests.integration.kills 200"""

import random
import sys
import tempfile
import time
from pathlib import Path

from tests.integration.deployment import Deployment, parts, search
from tests.servers import Kafka, RedisCluster, RedisServer, wait_until


def survive_kills(folder, kafka, store_url, kills, seed, cluster=False):
    """Returns how many verdicts were published more than once."""
    rng = random.Random(seed)
    messages = search(rng, objects=60 * kills, events=2 + kills // 10)
    sections = {"alerts": {"batch_size": 10}, "store": {"cluster": cluster}}
    with Deployment(folder, kafka, store_url, **sections) as deployment:
        workers = [deployment.worker() for _ in range(3 if cluster else 2)]
        for part in parts(messages, kills):
            victim = rng.choice(workers)
            # Only a worker that has partitions, and work in hand, has anything to lose.
            batches = 'kilowatch_stage_seconds_count{stage="decode"}'
            wait_until(victim.ready, 120)
            before = _metric(victim, batches)
            deployment.send(part)
            deadline = time.monotonic() + 3
            while _metric(victim, batches) == before and time.monotonic() < deadline:
                pass
            time.sleep(rng.uniform(0, 0.03))
            victim.kill()
            victim.start()
        deployment.assert_nothing_lost(messages)
        verdicts = deployment.read("classified")
        return len(verdicts) - len({verdict["id"] for verdict in verdicts})


def _metric(worker, series):
    lines = worker.get("/metrics").splitlines()
    return next((line for line in lines if line.startswith(series)), None)


if __name__ == "__main__":
    count, on_cluster = int(sys.argv[1]), "--cluster" in sys.argv
    with (
        tempfile.TemporaryDirectory() as scratch,
        Kafka(Path(scratch, "kafka")) as broker,
        (RedisCluster if on_cluster else RedisServer)(Path(scratch, "redis")) as redis,
    ):
        repeats = survive_kills(
            Path(scratch), broker, redis.url, count, seed=count, cluster=on_cluster
        )
    print(f"{count} kills: nothing lost, {repeats} verdicts repeated under their own ids")
