"""Refinement history: refine tasks that never expire, so that they can be inspected and rolled back."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from schemas.base import Model, UnitInterval
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.errors import ConflictError
from schemas.storage.profiles import ProfileRepository
from schemas.storage.task_queue import TaskQueue
from schemas.tasks import RefineRequest, RefineResult

MAX_HISTORY_LENGTH = 20


class Refinement(Model):
    id: str
    created_at: datetime
    state: Literal["queued", "running", "accepted", "rejected", "failed", "rolled_back"] = Field(
        description="`rejected` means that it scored worse on held-out clips, and was not activated."
    )
    progress: UnitInterval
    step: str
    notes: list[str]
    error: str | None
    in_force: bool = Field(description="Its profile is the active one, so it can be rolled back.")


class RefinementRepository:
    def __init__(self, redis: RedisClient, tasks: TaskQueue, profiles: ProfileRepository) -> None:
        self._redis = redis
        self._tasks = tasks
        self._profiles = profiles

    def start(self) -> Refinement:
        with self._redis.lock(keys.REFINEMENTS_LOCK, timeout=10):
            for refinement in self.list_all():
                if refinement.state in ("queued", "running"):
                    raise ConflictError(f"the refinement {refinement.id} is still {refinement.state}")
            task = self._tasks.submit_request(RefineRequest(), ttl_s=None)
            self._redis.lpush(keys.REFINEMENTS, task.id)
            for expired_id in self._list_ids()[MAX_HISTORY_LENGTH:]:
                self._delete_refinement(expired_id)
            return self.list_all()[0]

    def list_all(self) -> list[Refinement]:
        """Return the refinements, newest first."""
        return list(filter(None, map(self.get, self._list_ids())))

    def get(self, refinement_id: str) -> Refinement | None:
        task = self._tasks.get(refinement_id)
        if task is None or not isinstance(task.request, RefineRequest):
            return None
        result = RefineResult.model_validate(task.result or {"accepted": False})
        state = {"refused": "failed", "done": "accepted" if result.accepted else "rejected"}.get(task.state, task.state)
        if self._redis.sismember(keys.ROLLED_BACK_REFINEMENTS, task.id):
            state = "rolled_back"
        is_active = result.accepted and result.profile_id == self._profiles.get_active_id()
        fields = task.model_dump(include={"id", "created_at", "progress", "step", "error"})
        return Refinement.model_validate(fields | {"state": state, "notes": result.notes, "in_force": is_active})

    def roll_back(self, refinement: Refinement) -> None:
        """Cancel a queued refinement, or reactivate the profile that an accepted one replaced."""
        if refinement.state == "running":
            raise ConflictError("the refinement is running: roll it back once it has finished")
        if refinement.state == "queued":
            self._delete_refinement(refinement.id)
        elif refinement.state == "accepted":
            result = self._get_result(refinement.id)
            self._profiles.restore_profile(result.previous_profile_id, expected_id=result.profile_id)
            self._redis.sadd(keys.ROLLED_BACK_REFINEMENTS, refinement.id)

    def get_profile_ids(self) -> set[str]:
        """Return the ids of the profiles that a rollback could need."""
        results = map(self._get_result, self._list_ids())
        return set(filter(None, (*(result.profile_id, result.previous_profile_id) for result in results)))

    def _get_result(self, refinement_id: str) -> RefineResult:
        task = self._tasks.get(refinement_id)
        return RefineResult.model_validate(task.result) if task and task.result else RefineResult(accepted=False)

    def _list_ids(self) -> list[str]:
        return [refinement_id.decode() for refinement_id in self._redis.lrange(keys.REFINEMENTS, 0, -1)]

    def _delete_refinement(self, refinement_id: str) -> None:
        self._tasks.delete_task(refinement_id)
        pipeline = self._redis.pipeline().lrem(keys.REFINEMENTS, 0, refinement_id)
        pipeline.srem(keys.ROLLED_BACK_REFINEMENTS, refinement_id).execute()
