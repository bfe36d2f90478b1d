from kilowatch.board.priorities import WINDOW_DAYS, BestVerdicts, PriorityFollower
from kilowatch.settings import OutputSettings
from kilowatch.stream import subscriber
from tests.board.shift import open_shift
from tests.made_records import publish, verdict
from tests.servers import unique_name, wait_until


def names(verdicts):
    return [each.object_id for each in verdicts]


def test_an_object_stands_by_its_latest_verdict_in_any_order():
    best = BestVerdicts()
    best.add([verdict("a", 1, 0.9), verdict("b", 2, 0.5), verdict("a", 2, 0.1), verdict("b", 1, 0)])
    assert [(each.object_id, each.kn_priority) for each in best.ranked(0, 9)] == [
        ("b", 0.5),
        ("a", 0.1),
    ]


def test_memory_is_bounded_and_old_nights_make_way():
    best = BestVerdicts(kept=10)
    for night, top in ((1, 1), (2 + WINDOW_DAYS, 0.5)):
        for number in range(100):
            best.add([verdict(f"{night}/{number}", night, top - number / 1000)])
            assert len(best.ranked(0, 1000)) <= 20
    assert names(best.ranked(0, 10)) == [f"{night}/{number}" for number in range(10)]


def test_start_up_reads_a_bounded_backlog_and_admits_it(kafka):
    output = OutputSettings(kafka=kafka.properties, prefix=unique_name())
    kafka.create_topic(output.topic("priority"))
    verdicts = [verdict(f"o{n}", jd=2461000 + n / 100, kn_priority=1 - n / 100) for n in range(50)]
    publish(output, "priority", verdicts)
    with PriorityFollower(output, backlog=10) as follower:
        wait_until(lambda: follower.caught_up)
        assert names(follower.best.ranked(0, 99)) == names(verdicts[40:])
        assert follower.window_start_jd(verdicts[-1].jd) == verdicts[40].jd


def test_the_page_says_while_the_broker_is_away(kafka, monkeypatch):
    monkeypatch.setattr(subscriber, "CONNECT_TIMEOUT_S", 1)
    monkeypatch.setattr(subscriber, "_LOOK_FOR_PARTITIONS_S", 0.2)
    with open_shift(kafka.properties, output={"prefix": unique_name()}) as shift:
        output = shift.settings.output
        kafka.create_topic(output.topic("priority"))
        publish(output, "priority", [verdict("before", jd=2490000)])
        wait_until(lambda: "before" in shift.read()["priorities"])
        kafka.kill()
        wait_until(lambda: "The Kafka broker is away" in shift.read()["banners"])
        assert "out of date" in shift.read()["priorities"]
        kafka.start()
        publish(output, "priority", [verdict("after", jd=2490000)])
        wait_until(lambda: "after" in shift.read()["priorities"])
        wait_until(lambda: "away" not in shift.read()["banners"])
