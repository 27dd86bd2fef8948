import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

from tests.support.fakes import ColourEncoder
from tests.support.gateway import run_scripted_worker
from workers.runtime.watch.config_cache import ConfigCache
from workers.runtime.watch.task_handlers import WatchTaskHandler

RED, GREY = "a red screen", "a grey screen"
LISTS = {"abnormal": [RED], "normal": [GREY, "the red screen"]}


def get_warnings(response):
    return [(warning["label"], warning["code"]) for warning in response.json()["warnings"]]


def test_responses_warn_while_the_lists_have_an_overlapping_pair(api, store):
    handler = WatchTaskHandler(store, ColourEncoder())
    with run_scripted_worker(store, lambda request: handler(request, None)):
        assert get_warnings(api.post("/definitions/understand", json=LISTS)) == []  # A preview submits no task.
        responses = [api.put("/definitions", json=LISTS), api.post("/definitions/understand", json=LISTS)]
        responses += [api.put("/definitions", json=responses[0].json()), api.get("/definitions")]
        assert list(map(get_warnings, responses)) == [[(RED, "overlaps_normal")]] * 4
        assert get_warnings(api.put("/definitions", json=LISTS | {"normal": [GREY]})) == []
    assert len(api.get("/definitions/history").json()["history"][1]["warnings"]) == 1


def test_without_a_worker_the_warning_appears_once_a_model_is_built(api, store):
    assert get_warnings(api.put("/definitions", json=LISTS)) == []
    with ThreadPoolExecutor(1) as executor:
        config = ConfigCache(store, ColourEncoder(), executor, Mock(), time)
        config.refresh_entries()
        config.wait_for_global_model()
        config.refresh_entries()
    assert get_warnings(api.get("/definitions")) == [(RED, "overlaps_normal")]
