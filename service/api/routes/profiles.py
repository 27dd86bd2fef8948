"""The active profile, and its refinements from feedback."""

from collections import defaultdict
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from schemas.base import Model
from schemas.definitions import Definitions, Lists, normalize_phrase
from schemas.graph_resolution import resolve_graphs
from schemas.profiles import CameraLists, Manifest, Profile
from schemas.storage import Store
from schemas.storage.profiles import get_profile_file_name
from schemas.storage.refinements import Refinement
from schemas.streams import generate_id
from schemas.tasks import ProfileRequest
from service.api.definition_scope import DefinitionScope
from service.api.dependencies import SettingsDependency, StoreDependency, require_found
from service.api.etags import IfMatch, Precondition, compute_etag, set_etag
from service.api.request_bodies import FILE_SCHEMA, describe_body, receive_file
from service.api.task_client import require_worker, run_task

router = APIRouter(tags=["learning"])

OCTET_STREAM = "application/octet-stream"


class ActivatedProfile(Manifest):
    overridden_graphs: list[str] = Field(
        description="The classes whose edited graph is overridden by the profile's, until the profile is deactivated."
    )
    unmatched_cameras: list[str] = Field(description="The profile's cameras that match no camera by id or unique name.")


class ProfileSummary(Model):
    edited_graphs: list[str] = Field(description="The classes that have an edited graph, stored or in the profile.")


class RefinementList(Model):
    refinements: list[Refinement]


@router.get("/profile", response_class=Response, responses={200: {"content": {OCTET_STREAM: {"schema": FILE_SCHEMA}}}})
def get_profile(store: StoreDependency) -> Response:
    """Download the global and per-camera definitions, the graphs, and all learned parameters as one file."""
    headers = {
        "Content-Disposition": 'attachment; filename="watchword.profile"',
        "ETag": compute_etag(_get_state(store)),
    }
    profile = store.profiles.load_active() or Profile(Manifest(encoder=""))
    overrides = store.definitions.get_overrides()
    contents = {
        "definitions": _strip_version(store.definitions.get()),
        "graphs": list(resolve_graphs(store.graphs.list_all(), profile).values()),
        "cameras": [
            CameraLists(id=stream.id, name=stream.name, definitions=_strip_version(overrides[stream.id]))
            for stream in store.streams.list_all()
            if stream.kind == "camera" and stream.id in overrides
        ],
    }
    manifest = profile.manifest.model_copy(update=contents)
    return Response(Profile(manifest, profile.arrays).to_bytes(), media_type=OCTET_STREAM, headers=headers)


@router.get("/profile/summary")
def get_profile_summary(store: StoreDependency, response: Response) -> ProfileSummary:
    """Return the edited graphs that replacing the profile can affect, and the profile's `ETag`, without the file."""
    set_etag(response, _get_state(store))
    graphs = (*store.graphs.list_all(), *store.profiles.get_active_graphs().values())
    labels = {normalize_phrase(graph.label): graph.label for graph in graphs if graph.source == "edited"}
    return ProfileSummary(edited_graphs=list(labels.values()))


@router.put("/profile", openapi_extra=describe_body({OCTET_STREAM: FILE_SCHEMA}))
async def put_profile(
    request: Request, store: StoreDependency, settings: SettingsDependency, precondition: IfMatch, response: Response
) -> ActivatedProfile:
    """Activate a profile without a restart. Its lists become the global definitions and those of its cameras."""
    await run_in_threadpool(require_worker, store, "watch")
    profile_id = generate_id()
    await receive_file(request, store.media, get_profile_file_name(profile_id))
    try:
        manifest = await run_task(store, ProfileRequest(profile_id=profile_id), Manifest)
        active_id = await run_in_threadpool(_require_current_id, store, precondition)
    except Exception:
        await run_in_threadpool(store.media.delete_path, get_profile_file_name(profile_id))
        raise
    await run_in_threadpool(store.profiles.replace_profile, profile_id, active_id)
    unmatched_cameras = await run_in_threadpool(_apply_lists, store, manifest, settings.timezone)
    overridden_graphs = await run_in_threadpool(_list_overridden_graphs, store)
    set_etag(response, await run_in_threadpool(_get_state, store))
    return ActivatedProfile(**dict(manifest), overridden_graphs=overridden_graphs, unmatched_cameras=unmatched_cameras)


@router.delete("/profile", status_code=204)
def delete_profile(store: StoreDependency, precondition: IfMatch) -> None:
    """Deactivate the profile. The definitions do not change, and edited graphs lose only their learned scores."""
    store.profiles.replace_profile(None, expected_id=_require_current_id(store, precondition))


@router.post("/refinements", status_code=202)
def start_refinement(store: StoreDependency) -> Refinement:
    """Start refining the graphs from feedback. The result is activated only if it is no worse on held-out clips."""
    require_worker(store, "review")
    return store.refinements.start()


@router.get("/refinements")
def list_refinements(store: StoreDependency) -> RefinementList:
    return RefinementList(refinements=store.refinements.list_all())


@router.get("/refinements/{refinement_id}")
def get_refinement(refinement_id: str, store: StoreDependency) -> Refinement:
    return require_found(store.refinements.get(refinement_id), "refinement")


@router.delete("/refinements/{refinement_id}", status_code=204, name="roll_back")
def roll_back_refinement(refinement_id: str, store: StoreDependency) -> None:
    """Roll back the active refinement, or cancel a queued one."""
    store.refinements.roll_back(require_found(store.refinements.get(refinement_id), "refinement"))


def _get_state(store: Store) -> tuple[str | None, int, int]:
    """Identify everything that a profile upload can replace."""
    return store.profiles.get_active_id(), store.get_revisions()["definitions"], store.graphs.get_edit_revision()


def _require_current_id(store: Store, precondition: Precondition) -> str | None:
    """Check `precondition`, and return the id of the active profile that it matched."""
    precondition.require_match(state := _get_state(store), "profile")
    return state[0]


def _strip_version(definitions: Definitions) -> Definitions:
    """Keep only what is portable: the lists and their conditions."""
    return Definitions(normal=definitions.normal, abnormal=definitions.abnormal, conditions=definitions.conditions)


def _save_if_changed(store: Store, lists: Lists, stream_id: str | None, timezone: ZoneInfo) -> Definitions:
    definitions = DefinitionScope(store, stream_id).compile_lists(lists, timezone)
    is_stored = stream_id is None or store.definitions.has_override(stream_id)
    if not is_stored or _strip_version(definitions) != _strip_version(active := store.definitions.get(stream_id)):
        return store.definitions.put(definitions, stream_id)
    return definitions.model_copy(update={"version": active.version})


def _apply_lists(store: Store, manifest: Manifest, timezone: ZoneInfo) -> list[str]:
    """Save the profile's global and per-camera lists, and return the names of its cameras that have no match.

    The lists in `manifest` are replaced with the saved definitions.
    """
    if manifest.definitions:
        manifest.definitions = _save_if_changed(store, manifest.definitions, None, timezone)
    names = {stream.id: stream.name for stream in store.streams.list_all() if stream.kind == "camera"}
    ids_by_name: defaultdict[str, list[str]] = defaultdict(list)
    for stream_id in names.keys() - {camera.id for camera in manifest.cameras}:
        ids_by_name[normalize_phrase(names[stream_id])].append(stream_id)
    unmatched_names = []
    for camera in manifest.cameras:
        match [camera.id] if camera.id in names else ids_by_name.pop(normalize_phrase(camera.name), []):
            case [stream_id]:
                camera.definitions = _save_if_changed(store, camera.definitions, stream_id, timezone)
            case _:
                unmatched_names.append(camera.name)
    return unmatched_names


def _list_overridden_graphs(store: Store) -> list[str]:
    active = store.profiles.get_active_graphs()
    edits = (graph for graph in store.graphs.list_all() if graph.source == "edited")
    return [graph.label for graph in edits if active.get(normalize_phrase(graph.label)) != graph]
