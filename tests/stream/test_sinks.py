from kilowatch.settings import OutputSettings
from kilowatch.stream.sinks import CURVE_HEADER, KafkaSink
from tests.servers import unique_name


def test_a_batch_may_be_larger_than_the_producers_queue(kafka):
    small_queue = kafka.properties | {"queue.buffering.max.messages": 10}
    output = OutputSettings(prefix=unique_name(), kafka=small_queue)
    kafka.create_topic(output.topic("gw"))
    values = [b"%d" % number for number in range(95)]
    sink = KafkaSink(output)
    sink.send("gw", ["key"] * len(values), values, values)
    sink.flush()
    read = [(each.value(), each.headers()) for each in kafka.read(output.topic("gw"), len(values))]
    assert read == [(value, [(CURVE_HEADER, value)]) for value in values]
