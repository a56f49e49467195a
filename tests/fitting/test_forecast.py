from unittest import mock

import pytest

import tcic_jax
from caption_core.family import Work
from caption_core.fitting import planning
from input_pipeline.readers.photo_files import Photo


@pytest.mark.parametrize(
    ("kind", "speed", "minutes"), [("cpu", 100, 50), ("GPU", 100, 40), ("GPU", 100_000, 10)]
)
def test_encoding_is_never_forecast_to_outrun_the_hosts_decoding(monkeypatch, kind, speed, minutes):
    clock = [0.0]

    def read():
        clock.append(0.1)
        raise ValueError("it is damaged")

    monkeypatch.setattr(planning, "time", mock.Mock(perf_counter=lambda: sum(clock)))
    monkeypatch.setattr(planning, "_billions_a_second", lambda: speed)
    monkeypatch.setattr("input_pipeline.target._device_kind", lambda: kind)
    photos, config = [Photo("a.jpg", read)] * 6000, tcic_jax.get_config("tcic_small")
    text = planning.forecast(photos, config, planning.Size(6000, 6000), Work(photo=40))
    assert f"roughly {minutes} minutes to encode" in text
    assert len(clock) < 20
