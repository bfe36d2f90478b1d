from tests.alerts.corruptions import feed_corruptions


def test_damaged_packets_are_verdicts_or_dead_letters(scene, real_files):
    originals = [path.read_bytes() for path in real_files[::4]]
    *_, outcomes = feed_corruptions(scene, originals, 4000, seed=0)
    assert min(outcomes["verdicts"], outcomes["dead"]) > 500
