"""`watchword serve`."""

import os
from typing import Annotated

import typer

from service.cli import options
lazy from schemas.settings import DetectionSettings, GatewaySettings, ModelSettings, RetentionSettings, WorkerSettings
lazy from schemas.storage import Store
lazy from service.cli.errors import exit_on_input_error, exit_with_error
lazy from service.cli.settings import configure_logging, load_settings, load_storage_settings
lazy from service.components import ComponentFactory
lazy from service.supervisor.local_deployment import run_local_deployment
lazy from service.supervisor.process_supervisor import ShutdownError, StartupError
lazy from service.supervisor.watch_processes import choose_watch_worker_count


def run_serve(
    context: typer.Context,
    host: options.Host = None,
    port: options.Port = None,
    data_dir: options.DataDir = None,
    redis_url: options.RedisUrl = None,
    demo: Annotated[bool, options.create_option("demo", "Add a demo camera that raises an alert each minute.")] = False,
    review: options.Review = None,
    sensitivity: options.Sensitivity = None,
    encoder: options.Encoder = None,
    detector: options.Detector = None,
    video_encoder: options.VideoEncoder = None,
    vlm_model: options.VlmModel = None,
    vlm_url: options.VlmUrl = None,
    watch_workers: Annotated[
        int | None, options.create_option("watch-workers", "Default: 1, or one for every 4 cores if there is a GPU.")
    ] = None,
) -> None:
    """Run the complete service on this machine: Redis, the gateway and the workers."""
    # Child processes read their settings from the environment, which unlike a command line is hidden from other users.
    os.environ |= {f"WATCHWORD_{key.upper()}": str(value) for key, value in context.params.items() if value is not None}
    configure_logging("serve")
    load_settings(DetectionSettings)  # Report an invalid value once, instead of from each child process.
    worker_count = choose_watch_worker_count(load_settings(WorkerSettings), load_settings(ModelSettings))
    with exit_on_input_error():
        gateway = load_settings(GatewaySettings)
        store = Store(load_storage_settings(), load_settings(RetentionSettings))
        try:
            run_local_deployment(
                context.ensure_object(ComponentFactory).get_command(), gateway, store, worker_count, demo
            )
        except (StartupError, ShutdownError) as error:
            exit_with_error(f"{error}: see the lines above", status=1)
