"""Editing, resetting and rolling back a graph that real training has refined."""

import json
import subprocess

from tests.e2e.stored_data import ALARM_LABEL, run_refinement
from tests.support.scripted import SCRIPTED_COMMAND
from tests.support.service import RED, Service

PATH = f"/graphs/{ALARM_LABEL}"
ORIGINAL_SCORES = {RED: 1, "a yellow screen": 1}


def get_scores(graph):
    return {edge["source"]: edge["score"] for edge in graph["edges"]}


def test_refined_scores_leave_with_their_profile_and_edits_stay(tmp_path):
    with Service(tmp_path) as service:
        api = service.api
        refinement = run_refinement(service, tmp_path)
        refined = service.get(PATH)
        assert refined["refined"] and get_scores(refined) != ORIGINAL_SCORES
        service.set_definitions(stream=service.add_camera("rtsp://127.0.0.1:9/door"))
        profile = api.get("/profile").content

        assert api.delete(PATH).status_code == 204
        assert service.get(PATH)["source"] in ("words", "generated")

        api.put(PATH, json=refined | {"question": "Is it red?"}).raise_for_status()
        api.delete(f"/refinements/{refinement['id']}").raise_for_status()
        graph = service.get(PATH)
        assert (get_scores(graph), graph["question"]) == (ORIGINAL_SCORES, "Is it red?")

        api.delete(PATH).raise_for_status()
        api.put("/profile", content=profile).raise_for_status()
        assert service.get(PATH) == refined
        api.delete("/profile").raise_for_status()
        graph = service.get(PATH)
        assert (get_scores(graph), graph["source"], graph["refined"]) == (ORIGINAL_SCORES, "edited", False)

    (tmp_path / "profile").write_bytes(profile)
    arguments = ["scan", tmp_path / "colours.mp4", "--profile", tmp_path / "profile", "--review", "off", "--json"]
    output = subprocess.run([*SCRIPTED_COMMAND, *arguments], capture_output=True, text=True, check=False).stdout
    assert {incident["label"] for incident in json.loads(output)["incidents"]} == {ALARM_LABEL}
