"""Loads the review fits of the active profile."""

from collections.abc import Callable
from functools import lru_cache

from schemas.errors import InputError
from schemas.reviews import ReviewFit
from schemas.storage import Store


def create_review_fit_loader(store: Store) -> Callable[[], list[ReviewFit]]:
    """Return a function that gives the active fits, and reads a profile's file only when the profile changes."""

    @lru_cache(1)
    def load_fits(profile_id: str | None) -> list[ReviewFit]:
        try:
            return store.profiles.load_profile(profile_id).manifest.review_fits if profile_id else []
        except InputError:  # Watch workers report a damaged profile.
            return []

    return lambda: load_fits(store.profiles.get_active_id())
