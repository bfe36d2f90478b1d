"""Workers killed at random moments. The long form: python -m tests.integration.kills 200"""

import random
import sys
import tempfile
import time
from pathlib import Path

from tests.integration.deployment import Deployment, parts, search
from tests.servers import Kafka, RedisCluster, RedisServer, wait_until


def survive_kills(folder, kafka, store, kills, seed):
    """Returns how many verdicts were published more than once."""
    rng = random.Random(seed)
    messages = search(rng, objects=60 * kills, events=2 + kills // 10)
    sections = {"alerts": {"batch_size": 10}, "store": store.settings}
    with Deployment(folder, kafka, store.url, **sections) as deployment:
        workers = [deployment.worker() for _ in range(max(2, len(store.nodes)))]
        for part in parts(messages, kills):
            victim = rng.choice(workers)
            # Only a worker that has partitions, and work in hand, has anything to lose.
            batches = 'stage_seconds_count{stage="decode"}'
            wait_until(victim.ready, 120)
            before = victim.metric(batches)
            deployment.send(part)
            deadline = time.monotonic() + 3
            while victim.metric(batches) == before and time.monotonic() < deadline:
                pass
            time.sleep(rng.uniform(0, 0.03))
            victim.kill()
            victim.start()
        deployment.assert_nothing_lost(messages)
        verdicts = deployment.read("classified")
        return len(verdicts) - len({verdict["id"] for verdict in verdicts})


if __name__ == "__main__":
    count, on_cluster = int(sys.argv[1]), "--cluster" in sys.argv
    with (
        tempfile.TemporaryDirectory() as scratch,
        Kafka(Path(scratch, "kafka")) as broker,
        (RedisCluster if on_cluster else RedisServer)(Path(scratch, "redis")) as redis,
    ):
        repeats = survive_kills(Path(scratch), broker, redis, count, seed=count)
    print(f"{count} kills: nothing lost, {repeats} verdicts repeated under their own ids")
