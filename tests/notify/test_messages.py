import pytest
from pydantic import SecretStr

from kilowatch.errors import KilowatchError
from kilowatch.notify.endpoints import Endpoint, open_endpoints
from kilowatch.notify.messages import announcement, inert, withdrawal
from kilowatch.records import Host
from tests.made_records import candidate, verdict, withdrawn
from tests.notify.webhook import TOKEN, Webhook

MARKUP = "<!channel> @everyone <b>x</b> *y* _z_ `c` [l](http://a.example) &amp; #c :wave:\r\nBcc"


def test_message_holds_what_an_observer_needs():
    record = candidate(
        fade_rate_mag_per_day=0.8,
        fade_rate_err_mag_per_day=0.1,
        absolute_mag=-15.7,
        distance_mpc=140.0,
        flags=["single_band"],
    )
    message = announcement(record)
    assert message.title == "ZTF26aaaaaaa is a candidate of S261122a"
    for fact in ("150.500000", "-12.250000", "r = 19.50", "Fading 0.80", "-15.7", "single_band"):
        assert fact in message.body
    assert announcement(candidate(event_id="MS1")).title.startswith("MOCK")


def test_announcement_gives_the_age_and_the_last_limit():
    body = announcement(verdict(age_days=1.25, last_limit_mag=20.5, last_limit_jd=2460904.75)).body
    assert "Age 1.25 d" in body
    assert "Last limit 20.50 mag at 2025-08-17 06:00 UTC" in body
    assert "No limit" in announcement(verdict()).body


def test_simulated_object_is_named_so():
    assert announcement(verdict("SIM240001")).title.startswith("SIMULATED: SIM240001")
    assert "SIMULATED" in announcement(candidate("SIM240001", event_id="MS1")).title
    assert "SIMULATED" in withdrawal(withdrawn("SIM240001")).title
    assert "SIMULATED" not in announcement(verdict()).title


def test_ordinary_names_are_untouched():
    for name in ("2MASX J13094770-2323017", "ZTF_g", "NGC 4993", "SDSS J1309.7+23", "Göttingen"):
        assert inert(name) == name


@pytest.mark.parametrize("wanted_format", ["text", "markdown", "html"])
def test_outside_text_arrives_as_text(wanted_format):
    host = Host(MARKUP, 1, 2, 40, 0.01, 1, 1)
    messages = [
        announcement(verdict(MARKUP, origin=MARKUP, host=host, flags=[MARKUP])),
        withdrawal(withdrawn(MARKUP, reason=MARKUP, event_id=MARKUP)),
    ]
    with Webhook() as hook:
        endpoint = Endpoint("hook", SecretStr(f"{hook.url}?format={wanted_format}"))
        assert all(map(endpoint.send, messages))
    for payload in hook.received:
        text = payload["title"] + payload["message"]
        assert "everyone" in text
        assert "\n" not in payload["title"]
        for active in ("<!", "@", "<b>", "*", "_z", "`", "](", "://", "a.example", ":wave"):
            assert active not in text


def test_bad_url_is_refused_without_being_shown(caplog):
    for url in (f"nothing://{TOKEN}", f"slack://{TOKEN}", TOKEN):
        with pytest.raises(KilowatchError, match=r"notify\.urls\.team is not") as refusal:
            open_endpoints({"team": SecretStr(url)})
        assert TOKEN not in str(refusal.value) + caplog.text
    with pytest.raises(KilowatchError, match="nobody to notify"):
        open_endpoints({})
