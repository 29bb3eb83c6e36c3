"""GET /metrics, as Prometheus reads it."""

import pytest
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from tests.support.in_process import RunningService
from tests.support.small_site import END, click, small_model

pytestmark = pytest.mark.usefixtures("dnr")


def samples(site):
    """Each value by its name and its labels' values, which are in the alphabetical order of the labels."""
    answer = site.get("/metrics")
    assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
    values = {}
    for family in text_string_to_metric_families(answer.text):
        for sample in family.samples:
            labels = [sample.labels[name] for name in sorted(sample.labels)]
            values[sample.name, *labels] = sample.value
    return values


def test_each_service_has_its_own_metrics():
    model = small_model()
    with RunningService(model) as busy, RunningService(model, "other") as idle:
        busy.post("/events", [click("new", "a0"), click("new", "no row")])
        busy.post("/users/cookie/merge", {"into": "new"})
        busy.get("/recommend")
        busy.get("/recommend")
        busy.get("/recommend", top=0)
        busy.get("/nowhere")
        of_busy = samples(busy)
        of_idle = samples(idle)

    expected = {
        ("dnr_articles",): 12,
        ("dnr_readers",): 13,
        ("dnr_pool_articles",): 12,
        ("dnr_waiting_clicks",): 1,
        ("dnr_newest_event_timestamp_seconds",): END,
        ("dnr_log_reachable",): 1,
        ("dnr_problems",): 0,
        ("dnr_log_entries_total",): 3,
        ("dnr_requests_total", "/recommend", "200"): 2,
        ("dnr_requests_total", "/recommend", "422"): 1,
        ("dnr_requests_total", "/users/{user_id}/merge", "200"): 1,
        ("dnr_requests_total", "other", "404"): 1,
        ("dnr_request_seconds_count", "/recommend"): 3,
        ("dnr_request_seconds_bucket", "+Inf", "/recommend"): 3,
    }
    assert {series: of_busy[series] for series in expected} == expected
    assert of_busy["dnr_peak_memory_bytes",] > 2**20
    assert of_busy["dnr_request_seconds_sum", "/recommend"] > 0
    names = {name for name, *_ in of_busy}
    assert names - {name for name, *_ in expected} == {"dnr_peak_memory_bytes", "dnr_request_seconds_sum"}

    assert of_idle["dnr_readers",] == 12
    assert not any(name.startswith("dnr_request") for name, *_ in of_idle)
    assert not any(family.name.startswith("dnr_") for family in REGISTRY.collect())
