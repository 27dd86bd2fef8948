"""Each class's reasoning graph."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from schemas.base import Model
from schemas.definitions import Definitions, normalize_phrase
from schemas.errors import InputError
from schemas.graphs import Graph
from schemas.storage import Store
from schemas.storage.graphs import PastGraph
from schemas.tasks import ClassGraphs, GraphsRequest
from service.api.dependencies import StoreDependency, require_found, require_stream
from service.api.etags import IfMatch, set_etag
from service.api.task_client import run_task

router = APIRouter(prefix="/graphs", tags=["graphs"])


class GraphHistory(Model):
    history: list[PastGraph] = Field(description="Newest first.")


@router.get("")
async def list_graphs(store: StoreDependency, stream: str | None = None) -> ClassGraphs:
    """List the active graph of each class in the global definitions, or in the definitions of `stream`."""
    if stream:
        await run_in_threadpool(require_stream, stream, store)
    definitions = await run_in_threadpool(store.definitions.get, stream)
    return await run_task(store, GraphsRequest(lists=definitions), ClassGraphs)


@router.get("/{label:path}/history")
def get_graph_history(label: str, store: StoreDependency) -> GraphHistory:
    """List the class's edits and resets, and the graphs that they replaced. To restore a graph, `PUT` it."""
    return GraphHistory(history=store.graphs.get_history(label, _get_active_graph(store, label)))


@router.get("/{label:path}")
async def get_graph(label: str, store: StoreDependency, response: Response) -> Graph:
    label, lists = await run_in_threadpool(_find_class, store, label)
    # The ETag is read first, so that it is never newer than the graph.
    set_etag(response, await run_in_threadpool(_get_active_graph, store, label))
    graphs = (await run_task(store, GraphsRequest(lists=lists), ClassGraphs)).graphs
    return require_found(next((graph for graph in graphs if graph.label == label), None), "graph")


@router.put("/{label:path}")
def put_graph(label: str, graph: Graph, store: StoreDependency, precondition: IfMatch, response: Response) -> Graph:
    """Replace the class's graph. It applies to every stream immediately."""
    label, definitions = _find_class(store, label)
    if (conditions := definitions.get_conditions(label)).objects and not conditions.match_subject:
        raise InputError(f"{label!r} has no graph, because only the detector evaluates it: edit its conditions")
    if normalize_phrase(graph.label) != normalize_phrase(label):
        raise InputError(f"the graph's label is {graph.label!r}, but the URL names {label!r}")
    edited = graph.model_copy(update={"label": label, "source": "edited", "refined": False})

    def replace_graph() -> tuple[Graph | None, Graph]:
        precondition.require_match(active := _get_active_graph(store, label), "graph")
        return active, edited

    store.graphs.update(label, replace_graph)
    set_etag(response, edited)
    return edited


@router.delete("/{label:path}", status_code=204)
def delete_graph(label: str, store: StoreDependency, precondition: IfMatch) -> None:
    """Reset an edited, generated or refined graph. The class then uses the library's, or a newly generated one."""
    label = _resolve_generated_label(store, label)

    def reset_graph() -> tuple[Graph, None]:
        precondition.require_match(active := _get_active_graph(store, label), "graph")
        return require_found(active, "edited, generated or refined graph"), None

    store.graphs.update(label, reset_graph)


def _get_active_graph(store: Store, label: str) -> Graph | None:
    """Return None if the class uses the library's graph or its own words."""
    return store.profiles.get_active_graphs().get(normalize_phrase(label))


def _resolve_generated_label(store: Store, label: str) -> str:
    """Return the entry's subject if the entry uses a graph that was generated for that subject, or else `label`."""
    with suppress(HTTPException):
        entry, definitions = _find_class(store, label)
        graph = _get_active_graph(store, definitions.get_conditions(entry).subject)
        if graph and graph.source == "generated" and not _get_active_graph(store, label):
            return graph.label
    return label


def _find_class(store: Store, label: str) -> tuple[str, Definitions]:
    """Return `label` as the definitions spell it, and the lists that contain it."""
    for definitions in (store.definitions.get(), *store.definitions.get_overrides().values()):
        for phrase in definitions.abnormal:
            if normalize_phrase(phrase) == normalize_phrase(label):
                return phrase, definitions
    raise HTTPException(404, "no definitions have an abnormal entry with this label")
