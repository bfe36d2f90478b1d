"""Published records made up for the tests of those who read them."""

import json
import os

import msgspec
from confluent_kafka import Producer

from kilowatch.records import (
    Candidate,
    Event,
    Models,
    PriorityFactors,
    Probabilities,
    Verdict,
)
from kilowatch.stream.codec import encode_records
from kilowatch.stream.latest import RETRACTED


def _made(kind, **fields):
    """Fields that are not given are null."""
    return kind(**dict.fromkeys(kind.__struct_fields__) | {"schema_version": 1} | fields)


def verdict(object_id="ZTF26aaaaaaa", night=1, kn_priority=0.99, **fields):
    usual = {
        "id": f"{object_id}/{night}",
        "object_id": object_id,
        "origin": "ZTF",
        "jd": 2461000.75 + night,
        "ra": 150.5,
        "dec": -12.25,
        "band": "r",
        "magpsf": 19.5,
        "sigmapsf": 0.1,
        "n_detections": night,
        "preferred_class": "KN",
        "probabilities": Probabilities(0.5, 0.2, 0.1),
        "kn_priority": kn_priority,
        "vetoes": [],
        "flags": [],
        "models": Models("classifier", "ranker"),
    }
    return _made(Verdict, **usual | fields)


def candidate(object_id="ZTF26aaaaaaa", step=1, kn_priority=0.99, event_id="S261122a", **fields):
    usual = msgspec.structs.asdict(verdict(object_id, step, kn_priority)) | {
        "id": f"{event_id}/{object_id}/{step}/{fields.get('status')}",
        "event_id": event_id,
        "revision": "1",
        "order": f"{step:04d}",
        "status": "active",
        "credible_level": 0.4,
        "days_since_merger": 0.5,
        "gw_priority": 0.2,
        "gw_factors": PriorityFactors(*[0.5] * 6),
    }
    return _made(Candidate, **usual | fields)


def withdrawn(object_id="ZTF26aaaaaaa", step=2, reason="outside the new map", **fields):
    return candidate(object_id, step, status="withdrawn", reason=reason, **fields)


def retracted(object_id="ZTF26aaaaaaa", step=2, **fields):
    return withdrawn(object_id, step, RETRACTED, **fields)


def event(revision="1", state="active", event_id="S261122a"):
    return _made(
        Event,
        id=f"{event_id}/{revision}",
        event_id=event_id,
        revision=revision,
        state=state,
        alert_type="INITIAL",
        time_created="2026-11-22T01:02:03Z",
        mock=False,
        classification={"BNS": 0.9, "Terrestrial": 0.1},
        properties={},
    )


def publish(output, topic, records):
    """To one partition, so in order. Bytes go as they are."""
    producer = Producer({name: value.get_secret_value() for name, value in output.kafka.items()})
    for record in records:
        payload = (
            record if isinstance(record, bytes) else encode_records([record], output.format)[0]
        )
        producer.produce(output.topic(topic), payload, partition=0)
    assert producer.flush(20) == 0


def environment(settings):
    """The variables that give a command the same output topics."""
    kafka = {name: value.get_secret_value() for name, value in settings.output.kafka.items()}
    return os.environ | {
        "KILOWATCH_OUTPUT__KAFKA": json.dumps(kafka),
        "KILOWATCH_OUTPUT__PREFIX": settings.output.prefix,
    }
