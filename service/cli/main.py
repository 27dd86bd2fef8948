"""The Typer application."""

import os
from typing import Annotated
lazy from importlib import metadata

import typer

from service.cli import bench, curve, evaluate, learn, processes, scan, serve

# A pool's idle threads busy-wait by default, so two processes that share cores slow each other several times over.
# numpy and torch read these variables when they are imported, which must be after the application's callback has run.
THREAD_POOL_ENVIRONMENT = {
    "OMP_WAIT_POLICY": "PASSIVE",
    "KMP_BLOCKTIME": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}

app = typer.Typer(
    name="watchword",
    help="Say in plain words what is normal and what is not. Watchword watches your video and tells you when and why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They can show local variables, including passwords.
)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"watchword {metadata.version('watchword')}")
        raise typer.Exit


@app.callback()
def _configure_thread_pools(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    os.environ.update(THREAD_POOL_ENVIRONMENT | os.environ)


app.command("serve")(serve.run_serve)
app.command("scan")(scan.run_scan)
app.command("eval")(evaluate.run_eval)
app.command("curve")(curve.run_curve)
app.command("learn")(learn.run_learn)
app.command("gateway")(processes.start_gateway)
app.add_typer(processes.worker_app, name="worker")
app.command("bench")(bench.run_bench)
