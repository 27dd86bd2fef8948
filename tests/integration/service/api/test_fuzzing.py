"""Schemathesis generates requests from the OpenAPI document. None may get a 5xx."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from schemas.errors import InputError
from schemas.streams import StreamConfig
from tests.support.gateway import TOKEN, build_bearer_header, create_incident, run_scripted_worker

MAX_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 8))
EXISTING_IDS = {"stream_id": "door", "incident_id": "one", "label": "fall"}


def reject_task(_):
    raise InputError("the scripted worker rejects every task")


def run_fuzz_cases(operation, gateway, store):
    # Without existing ids, most requests would stop at a 404.
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

    @settings(
        max_examples=MAX_EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.sampled_from([True, True, False]))
    def send_case(case, use_existing_ids):
        if use_existing_ids and case.path_parameters:
            case.path_parameters = {name: EXISTING_IDS.get(name, value) for name, value in case.path_parameters.items()}
        if not store.streams.get("door"):
            store.streams.add(StreamConfig(id="door", kind="camera", name="Door"), "rtsp://127.0.0.1:9/")
        response = case.call(base_url=gateway.url, headers=build_bearer_header(TOKEN))
        case.validate_response(response, checks=[not_a_server_error, response_schema_conformance])

    send_case()


@pytest.mark.timeout(300 + 10 * MAX_EXAMPLES)
def test_no_request_gets_a_server_error(gateway, store):
    store.incidents.save_update("opened", create_incident(), b"jpeg")
    operations = [result.ok() for result in schemathesis.openapi.from_dict(gateway.app.openapi()).get_all_operations()]
    # This route would send a message to a generated URL.
    operations = [operation for operation in operations if operation.path != "/channels/{channel_id}/test"]
    assert len(operations) > 40
    with run_scripted_worker(store, reject_task):
        for operation in operations:
            run_fuzz_cases(operation, gateway, store)
