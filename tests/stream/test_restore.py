from kilowatch.gw.notices import parse_notice
from kilowatch.stream.restore import catch_up
from tests.scenes import alert, notice


def test_candidates_that_were_restored_under_an_older_revision_are_judged_again(scene):
    scene.send(notice(), notice(event_id="S230601b"), alert())
    scene.store.events.put(parse_notice(notice("RETRACTION", None, 60)).event, None)
    for _ in range(2):
        catch_up(scene.pipeline, "server", lambda: None)
        assert [(each["event_id"], each["reason"]) for each in scene["gw"][2:]] == [
            ("S230601a", "retracted")
        ]
