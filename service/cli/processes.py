"""`watchword gateway` and `watchword worker`, which each run one process of the service."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import NoReturn

import typer

from service.cli import options
lazy from schemas.background import retry_until_available
lazy from schemas.settings import (
    DetectionSettings,
    GatewaySettings,
    ModelSettings,
    RetentionSettings,
    TimezoneSettings,
    WorkerSettings,
)
lazy from schemas.storage import Store
lazy from service.api.server import run_gateway
lazy from service.cli.errors import exit_on_input_error, exit_with_error
lazy from service.cli.settings import configure_logging, load_settings, load_storage_settings
lazy from service.components import ComponentFactory
lazy from service.parsing.prose import parse_text
lazy from service.storage_setup import initialize_storage
lazy from workers.inference.client import connect_vision_models
lazy from workers.inference.factory import connect_model_server
lazy from workers.inference.protocols import VisionModels
lazy from workers.inference.server import InferenceServer
lazy from workers.runtime.review.worker import ReviewWorker
lazy from workers.runtime.watch.worker import run_watch_worker

GIL_SWITCH_INTERVAL_S = 0.001
"""A model reacquires the GIL after every operation, and by default would wait 5 ms each time."""

log = logging.getLogger(__name__)
worker_app = typer.Typer(help="Run one worker.", no_args_is_help=True)


def start_gateway(
    host: options.Host = None,
    port: options.Port = None,
    data_dir: options.DataDir = None,
    redis_url: options.RedisUrl = None,
    review: options.Review = None,
) -> None:
    """Run one gateway: the API, the console and notifications."""
    configure_logging("gateway")
    with exit_on_input_error():
        settings = load_settings(GatewaySettings, host=host, port=port, review=review)
        run_gateway(settings, load_storage_settings(data_dir, redis_url))


@worker_app.command("watch")
def start_watch_worker(
    context: typer.Context,
    data_dir: options.DataDir = None,
    redis_url: options.RedisUrl = None,
    review: options.Review = None,
    sensitivity: options.Sensitivity = None,
    encoder: options.Encoder = None,
    detector: options.Detector = None,
    video_encoder: options.VideoEncoder = None,
) -> None:
    """Decode, embed and score a subset of the streams."""
    with _run_as_worker("watch", data_dir, redis_url) as store:
        factory = context.ensure_object(ComponentFactory)
        worker = load_settings(WorkerSettings)
        load_models: Callable[[], VisionModels]
        load_models = partial(
            factory.load_vision_models,
            load_settings(ModelSettings, encoder=encoder, detector=detector, video_encoder=video_encoder),
        )
        if worker.inference_socket:
            load_models = partial(connect_vision_models, worker.inference_socket)
        detection = load_settings(DetectionSettings, review=review, sensitivity=sensitivity)
        pool = factory.create_decoder_pool(worker.decoders)
        if not run_watch_worker(store, pool, load_models, detection, worker.capacity):
            _exit_process(1)


@worker_app.command("inference")
def start_inference_process(
    context: typer.Context,
    encoder: options.Encoder = None,
    detector: options.Detector = None,
    video_encoder: options.VideoEncoder = None,
) -> None:
    """Run the image models for the watch workers on this host that have the same WATCHWORD_INFERENCE_SOCKET."""
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_S)
    configure_logging("encoder")
    with exit_on_input_error():
        if (socket_path := load_settings(WorkerSettings).inference_socket) is None:
            exit_with_error("WATCHWORD_INFERENCE_SOCKET must name the socket to listen on")
        models = load_settings(ModelSettings, encoder=encoder, detector=detector, video_encoder=video_encoder)
        if models.compile_encoder is None:  # Compilation delays the start, which pays only in a long-running process.
            models.compile_encoder = True
        InferenceServer(context.ensure_object(ComponentFactory).load_vision_models(models)).serve_forever(socket_path)


@worker_app.command("review")
def start_review_worker(
    context: typer.Context,
    data_dir: options.DataDir = None,
    redis_url: options.RedisUrl = None,
    review: options.Review = None,
    sensitivity: options.Sensitivity = None,
    encoder: options.Encoder = None,
    detector: options.Detector = None,
    video_encoder: options.VideoEncoder = None,
    vlm_model: options.VlmModel = None,
    vlm_url: options.VlmUrl = None,
) -> None:
    """Review windows with the vision-language model, parse prose, and generate and refine graphs."""
    with _run_as_worker("review", data_dir, redis_url) as store:
        factory = context.ensure_object(ComponentFactory)
        models = load_settings(
            ModelSettings,
            encoder=encoder,
            detector=detector,
            video_encoder=video_encoder,
            vlm_model=vlm_model,
            vlm_url=vlm_url,
        )
        detection = load_settings(DetectionSettings, review=review, sensitivity=sensitivity)
        load_vlm, load_encoder = partial(factory.load_vlm, models), partial(factory.load_encoder, models)
        niceness = load_settings(WorkerSettings).review_nice
        ReviewWorker(
            store,
            load_vlm,
            load_encoder,
            factory.load_detector(models),
            factory.load_video_encoder(models),
            detection,
            models.cache_dir,
            partial(parse_text, model=connect_model_server(models)),
            niceness,
        ).run()


@contextmanager
def _run_as_worker(role: str, data_dir: options.DataDir, redis_url: options.RedisUrl) -> Iterator[Store]:
    """Configure the process, yield the store once Redis is available, and exit the process when the block ends."""
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_S)
    configure_logging(role)
    with exit_on_input_error():
        store = Store(load_storage_settings(data_dir, redis_url), load_settings(RetentionSettings))
        initialize = partial(initialize_storage, store, load_settings(TimezoneSettings).timezone)
        retry_until_available(initialize, cache(partial(log.warning, "Waiting for Redis.")))
        yield store
    _exit_process(0)


def _exit_process(status: int) -> NoReturn:
    logging.shutdown()
    os._exit(status)  # The interpreter would abort if it shut down while another thread was running a model.
