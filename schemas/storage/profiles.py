"""Profile storage: immutable files, and the id of the active one in Redis.

A profile overrides the edits made before its activation, and never deletes them. A later edit or reset of a class
overrides the profile.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile

from schemas.errors import InputError
from schemas.graph_resolution import add_graph_origins, exclude_graphs, resolve_graphs
from schemas.graphs import Graph
from schemas.profiles import Manifest, Profile
from schemas.refinement_steps import RefinementStep, revert_steps
from schemas.storage import keys
from schemas.storage.connection import RedisClient, decode_optional
from schemas.storage.errors import ConflictError
from schemas.storage.graphs import GraphRepository
from schemas.storage.media_store import MediaStore
from schemas.streams import generate_id

PROFILES_DIRECTORY = "profiles"


def get_profile_file_name(profile_id: str) -> str:
    return f"{PROFILES_DIRECTORY}/{profile_id}.safetensors"


class ProfileRepository:
    def __init__(self, redis: RedisClient, media: MediaStore, graphs: GraphRepository) -> None:
        self._redis = redis
        self._media = media
        self._graphs = graphs

    def get_active_id(self) -> str | None:
        return decode_optional(self._redis.get(keys.ACTIVE_PROFILE))

    def load_active(self) -> Profile | None:
        """Return the active profile as it applies: without the graphs of classes edited or reset since."""
        if not (profile_id := self.get_active_id()):
            return None
        profile = self.load_profile(profile_id)
        if edit_revision := self._redis.hget(keys.PROFILE_EDIT_REVISIONS, profile_id):
            profile = add_graph_origins(profile, self._list_edits())
        return exclude_graphs(profile, self._graphs.get_labels_edited_after(int(edit_revision or 0)))

    def get_active_graphs(self) -> dict[str, Graph]:
        """Return the stored or profile graph that is in use for each class that has one, by normalized label."""
        return resolve_graphs(self._graphs.list_all(), self._try_load_active())

    def load_profile(self, profile_id: str) -> Profile:
        data = self._media.get(get_profile_file_name(profile_id))
        if data is None:
            raise InputError(f"the file {get_profile_file_name(profile_id)} is missing from the media store")
        return Profile.from_bytes(data)

    def save_profile(self, profile: Profile) -> str:
        """Store the profile without activating it, and return its id."""
        profile_id = generate_id()
        self._media.put(get_profile_file_name(profile_id), profile.to_bytes())
        return profile_id

    def activate_profile(
        self, profile_id: str | None, expected_id: str | None, edit_revision: int | None = None
    ) -> None:
        """Set the active profile id. Raise ConflictError if the current one is not `expected_id`.

        At its first activation, give the `edit_revision` up to which the profile overrides edited graphs.
        """

        def compare_and_set(pipeline: RedisClient) -> None:
            self._require_active(expected_id)
            pipeline.multi()
            pipeline.set(keys.ACTIVE_PROFILE, profile_id or "").hincrby(keys.REVISIONS, "profile")
            if profile_id and edit_revision is not None:
                pipeline.hset(keys.PROFILE_EDIT_REVISIONS, profile_id, edit_revision)

        self._redis.transaction(compare_and_set, keys.ACTIVE_PROFILE)

    def replace_profile(self, profile_id: str | None, expected_id: str | None) -> None:
        """Activate an uploaded profile, or none. Edits that only the replaced profile has become stored graphs."""
        self._require_active(expected_id)
        if replaced := self._try_load_active():
            self._revert_edits(self._get_dropped_steps(expected_id, profile_id))
            for graph in replaced.manifest.graphs:
                if graph.source == "edited" and not self._get_edit(graph.label):
                    self._graphs.update(graph.label, partial(self._adopt_edit, graph, replaced.manifest))
        self.activate_profile(profile_id, expected_id, self._graphs.get_edit_revision())

    def restore_profile(self, profile_id: str | None, expected_id: str | None) -> None:
        """Reactivate the profile that a refinement replaced, and remove that refinement's scores from later edits."""
        self.activate_profile(profile_id, expected_id)
        self._revert_edits(self._get_dropped_steps(expected_id, profile_id))

    def _require_active(self, expected_id: str | None) -> None:
        if self.get_active_id() != expected_id:
            raise ConflictError("another profile has been activated in the meantime")

    def _try_load_active(self) -> Profile | None:
        with suppress(InputError):  # Workers report a damaged profile, and do not use it.
            return self.load_active()
        return None

    def _list_edits(self) -> list[Graph]:
        return [graph for graph in self._graphs.list_all() if graph.source == "edited"]

    def _get_edit(self, label: str) -> Graph | None:
        graph = self._graphs.get(label)
        return graph if graph and graph.source == "edited" else None

    def _load_steps(self, profile_id: str | None) -> list[RefinementStep]:
        with suppress(InputError):
            return self.load_profile(profile_id).manifest.steps if profile_id else []
        return []

    def _get_dropped_steps(self, old_id: str | None, new_id: str | None) -> list[RefinementStep]:
        retained = self._load_steps(new_id)
        return [step for step in self._load_steps(old_id) if step not in retained]

    def _adopt_edit(self, graph: Graph, manifest: Manifest) -> tuple[Graph, Graph]:
        return graph, self._get_edit(graph.label) or revert_steps(graph, manifest.steps)

    def _descends_from_refinement(self, label: str) -> bool:
        """Check whether any version since the class's last reset has the edges of a refined version."""
        graphs = [past.graph for past in self._graphs.get_history(label)]
        refined_edges = [graph.edges for graph in graphs if graph and graph.refined]
        return any(graph and graph.edges in refined_edges for graph in takewhile(bool, graphs))

    def _revert_edits(self, steps: Sequence[RefinementStep]) -> None:
        def revert_edit(label: str) -> tuple[Graph | None, Graph | None]:
            graph = self._graphs.get(label)
            return graph, graph and revert_steps(graph, steps)

        for edit in self._list_edits():
            if self._descends_from_refinement(edit.label) and revert_steps(edit, steps) != edit:
                self._graphs.update(edit.label, partial(revert_edit, edit.label))
