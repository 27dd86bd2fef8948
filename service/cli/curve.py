"""`watchword curve`."""

from pathlib import Path
from typing import Annotated

import typer

from schemas.errors import InputError
from service.cli import options
from service.cli.evaluate import Split
from service.cli.options import create_option
lazy from schemas.settings import DetectionSettings, ModelSettings
lazy from service.batch.curve_report import print_curves
lazy from service.batch.model_provider import ModelProvider
lazy from service.batch.sensitivity_sweep import select_datasets, sweep_dataset
lazy from service.cli.errors import exit_on_batch_error
lazy from service.cli.settings import load_settings
lazy from service.components import ComponentFactory
lazy from service.evaluation.curves import build_curve_report
lazy from service.terminal import print_json, print_note, print_warning


def run_curve(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="SET_DIR...", help="Datasets, or directories of datasets.")],
    sensitivities: Annotated[
        str, create_option("sensitivities", "Values from 0 to 1, separated by commas.", metavar="LIST")
    ] = "0.1,0.3,0.5,0.7,0.9",
    split: Annotated[Split, create_option("split", "Tune on train, and report on test.")] = Split.test,
    json_output: options.JsonOutput = False,
    encoder: options.Encoder = None,
    detector: options.Detector = None,
    video_encoder: options.VideoEncoder = None,
    vlm_model: options.VlmModel = None,
    vlm_url: options.VlmUrl = None,
) -> None:
    """Measure event recall against false incidents across sensitivities. Exits 1 if a video had to be excluded."""
    with exit_on_batch_error():
        values = _parse_sensitivities(sensitivities)
        settings = [load_settings(DetectionSettings, review="off", sensitivity=value) for value in values]
        datasets, skipped = select_datasets(paths, split.value)
        for path, reason in skipped.items():
            print_note(f"{path} is skipped: {reason}")
        if not datasets:
            raise InputError(f"SET_DIR contains no labelled dataset with a usable {split} split")
        model_settings = load_settings(
            ModelSettings,
            encoder=encoder,
            detector=detector,
            video_encoder=video_encoder,
            vlm_model=vlm_model,
            vlm_url=vlm_url,
        )
        models = ModelProvider(context.ensure_object(ComponentFactory), model_settings)
        sweeps = [sweep_dataset(dataset, split.value, models, settings) for dataset in datasets]
    report = build_curve_report(sweeps, skipped)
    if json_output:
        print_json(report)
    else:
        print_curves(report)
    for dataset in report.sets:
        for excluded in dataset.left_out:
            print_warning(f"{dataset.name}: {excluded.video} is left out of every figure: {excluded.error}")
    raise typer.Exit(1 if any(dataset.left_out for dataset in report.sets) else 0)


def _parse_sensitivities(text: str) -> list[float]:
    error = InputError(f"--sensitivities must be numbers from 0 to 1, separated by commas, but is {text!r}")
    try:
        values = sorted({float(part) for part in text.split(",")})
    except ValueError:
        raise error from None
    if not all(0 <= value <= 1 for value in values):
        raise error
    return values
