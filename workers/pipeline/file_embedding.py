"""Runs the models on files, several at a time to keep the encoder busy, or loads their samples from the cache."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from workers.inference.protocols import VisionModels
from workers.pipeline.batch_inference import embed_samples
from workers.pipeline.object_search import ObjectSearch
from workers.pipeline.sample_cache import SampleCache, SampleCacheWriter
from workers.pipeline.sample_format import EmbeddedSample, FileMessage
from workers.types import Sample, SamplingConfig
from workers.video.pool.decoder_pool import DecoderPool
from workers.video.pool.messages import FileEnded, FileOpened, FileSource

MAX_OPEN_FILES = 4
BATCH_SIZE = 32


class _OpenFile(NamedTuple):
    search: ObjectSearch
    writer: SampleCacheWriter | None


def embed_files(
    models: VisionModels, paths: Sequence[Path], cache_dir: Path | None = None, config: SamplingConfig | None = None
) -> Iterator[tuple[int, FileMessage]]:
    """Yield (index in `paths`, message). Each file's messages are in order, and end with `FileEnded`.

    Given `cache_dir`, samples are cached there, and a cached file starts with `CachedFileOpened`.
    """
    config = config or SamplingConfig(models.encoder.input_px)
    cache = SampleCache(cache_dir, models, config) if cache_dir else None
    cached, queued = deque[int](), deque[int]()
    for index, path in enumerate(paths):
        (cached if cache and (entry_path := cache.locate_entry(path)) and entry_path.exists() else queued).append(index)
    decoding: dict[int, _OpenFile] = {}
    with DecoderPool[int]() as pool:
        try:
            while cached or queued or decoding:
                while queued and len(decoding) < MAX_OPEN_FILES:
                    index = queued.popleft()
                    writer = SampleCacheWriter(cache, paths[index]) if cache else None
                    decoding[index] = _OpenFile(ObjectSearch(models), writer)
                    pool.open(index, FileSource(paths[index]), config)
                # A cached file waits for all earlier files, or its results would accumulate behind an uncached one.
                if not (cache and cached and all(cached[0] < other for other in (*decoding, *islice(queued, 1)))):
                    yield from _embed_batch(models, pool, decoding)
                elif messages := cache.load_messages(paths[index := cached.popleft()]):
                    yield from ((index, message) for message in messages)
                else:
                    queued.appendleft(index)
        finally:
            for writer in filter(None, (file.writer for file in decoding.values())):
                writer.close()


def _embed_batch(
    models: VisionModels, pool: DecoderPool[int], decoding: dict[int, _OpenFile]
) -> Iterator[tuple[int, FileMessage]]:
    """Embed and cache one batch of decoder messages. Remove the files that end from `decoding`."""
    batch = pool.poll(0.5, BATCH_SIZE)
    vectors = iter(embed_samples(models.encoder, [decoded for _, decoded in batch if isinstance(decoded, Sample)]))
    for index, decoded in batch:
        search, writer = decoding[index]
        message: FileMessage
        match decoded:
            case Sample():
                message = EmbeddedSample(search.process_sample(decoded), next(vectors))
            case FileEnded():
                message = search.add_error(decoded)
                del decoding[index]
            case FileOpened():
                message = decoded
            case _:
                continue
        if writer:
            writer.add_message(message)
        yield index, message
