"""`watchword learn`."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli import options
from service.cli.options import create_option
lazy from schemas.settings import DetectionSettings, ModelSettings
lazy from service.batch.model_provider import ModelProvider
lazy from service.batch.output_files import check_output_path, write_output_file
lazy from service.batch.scan_request import read_scan_request
lazy from service.batch.train import train_profile
lazy from service.cli.errors import exit_on_batch_error
lazy from service.cli.settings import load_settings
lazy from service.components import ComponentFactory
lazy from service.evaluation.datasets import read_dataset
lazy from service.terminal import escape_text

REVIEW_HELP = "With `off`, review's evidence is not fitted, so the vision-language model is not needed for it."
IGNORED_HELP = "No effect on the profile. Accepted so that `learn` and `eval` can be given the same options."


def run_learn(
    context: typer.Context,
    dataset_directory: options.DatasetDirectory,
    output_path: Annotated[Path, create_option("out", "The profile to write.", metavar="FILE", show_default=False)],
    definitions_path: options.DefinitionsFile = None,
    is_partial: options.Partial = False,
    abnormal: options.Abnormal = None,
    normal: options.Normal = None,
    review: Annotated[options.ReviewChoice | None, create_option("review", REVIEW_HELP)] = None,
    sensitivity: Annotated[float | None, create_option("sensitivity", IGNORED_HELP, min=0, max=1)] = None,
    encoder: options.Encoder = None,
    vlm_model: options.VlmModel = None,
    vlm_url: options.VlmUrl = None,
) -> None:
    """Learn a profile from a dataset's train split. Exits 1 if a video had to be excluded."""
    with exit_on_batch_error():
        dataset = read_dataset(dataset_directory)
        videos = dataset.get_split("train")
        request = read_scan_request(definitions_path, normal, abnormal)
        input_paths = [definitions_path, dataset_directory / "labels.csv", dataset_directory / "definitions.json"]
        check_output_path(output_path, [*input_paths, *(video.path for video in dataset.videos)])
        model_settings = load_settings(ModelSettings, encoder=encoder, vlm_model=vlm_model, vlm_url=vlm_url)
        models = ModelProvider(context.ensure_object(ComponentFactory), model_settings)
        lists = request.resolve_lists(model_settings, is_partial) or dataset.lists
        fits_review = load_settings(DetectionSettings, review=review).review != "off"
        result, used_count = train_profile(videos, lists, models, fits_review)
        write_output_file(output_path, result.profile.to_bytes())
    for line in [*result.notes, f"Wrote {output_path}, from {used_count} of {len(videos)} training videos."]:
        print(escape_text(line))
    raise typer.Exit(1 if used_count < len(videos) else 0)
