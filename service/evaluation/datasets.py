"""Reads a labelled dataset, in Watchword's layout or in that of a public benchmark."""

from pathlib import Path

from schemas.datasets import Dataset
from schemas.definitions import Lists
from schemas.errors import InputError
from service.evaluation.public_datasets import LAYOUTS, read_public_dataset
from service.parsing.definitions import decode_text, parse_lists
from service.parsing.labels import read_label_file


def read_dataset(directory: Path) -> Dataset:
    """Read the dataset in `directory`. A `definitions.json` there overrides a public dataset's default lists."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    if dataset := find_dataset(directory):
        return dataset
    raise InputError(f"{directory} has no labels.csv, and no annotations of {', '.join(LAYOUTS)}")


def list_dataset_directories(path: Path) -> list[Path]:
    """Return the subdirectories of `path` if it is a directory of datasets, and otherwise `path` itself."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir() and not _has_label_file(path):
        children = sorted(child for child in path.iterdir() if child.is_dir() and not child.name.startswith("."))
        if any(map(_has_label_file, children)):
            return children
    return [path]


def find_dataset(directory: Path) -> Dataset | None:
    """Return None if `directory` has no annotations. Raise `InputError` if they are invalid."""
    files = {path.name.casefold(): path for path in directory.iterdir()}
    lists = _read_definitions(files["definitions.json"]) if "definitions.json" in files else None
    if "labels.csv" in files:
        videos = read_label_file(files["labels.csv"], lists.abnormal if lists else [])
        return Dataset(directory.resolve().name, videos, lists)
    if public := read_public_dataset(directory):
        return Dataset(public.name, public.videos, lists or public.lists)
    return None


def _has_label_file(directory: Path) -> bool:
    return any(directory.glob("labels.csv", case_sensitive=False))


def _read_definitions(path: Path) -> Lists:
    text = decode_text(path.read_bytes(), str(path))
    try:
        lists = parse_lists(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if lists is None:
        raise InputError(f'{path} must contain lists, such as {{"normal": ["people walking"], "abnormal": ["fall"]}}')
    return lists
