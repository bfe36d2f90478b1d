"""What the fault tests assume of the servers."""

from confluent_kafka.admin import AdminClient


def test_kafka_keeps_its_messages_through_a_restart(kafka):
    topic = kafka.create_topic(partitions=3)
    values = [b"%d" % number for number in range(100)] + [b"x" * 3_000_000]
    kafka.produce(topic, values)
    kafka.stop()
    assert not kafka.answers()
    kafka.start()
    assert sorted(message.value() for message in kafka.read(topic, len(values))) == sorted(values)
    assert topic in AdminClient(kafka.secure_properties).list_topics(timeout=30).topics
    assert (kafka.count("absent"), kafka.committed("nobody", topic)) == (0, 0)


def test_redis_survives_a_kill_but_not_the_loss_of_its_files(start_redis):
    server = start_redis(password="sesame")
    server.client.set("key", "value")
    server.kill()
    server.start()
    assert server.client.get("key") == b"value"
    server.lose_data()
    server.start()
    assert server.client.dbsize() == 0


def test_the_cluster_spreads_keys_over_its_nodes(redis_cluster):
    for number in range(30):
        redis_cluster.client.set(f"key{number}", number)
    assert all(node.client.dbsize() for node in redis_cluster.nodes)
