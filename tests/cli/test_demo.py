import os
import subprocess
import sys

from kilowatch.lab.night import demo_night


def test_the_kilonova_ends_on_top_whatever_the_users_settings():
    environment = os.environ | {"KILOWATCH_STORE__URL": "unix:///nowhere"}
    command = [sys.executable, "-m", "kilowatch", "demo"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    night = demo_night()
    assert "SIMULATED" in done.stdout
    assert "withdrawn" in done.stdout
    assert f"On top: {night.kilonova_id}" in done.stdout
    assert f"{sum(len(step.packets) for step in night.steps):,}  alerts read" in done.stderr
