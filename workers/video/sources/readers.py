"""The base class of the per-stream readers in a decoder process, and the reader for files."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import av

from schemas.errors import InputError
from schemas.sampling import SAMPLE_INTERVAL_S
from workers.types import Sample, SamplingConfig
from workers.video.decoding.frame_cadence import FrameCadence
from workers.video.pool.commands import CloseStream, GrantCredits, ReaderCommand, SetPaused, SetSamplingConfig
from workers.video.pool.messages import DecoderMessage, FileEnded, FileOpened, FileSource
from workers.video.sampling.sample_repeater import SampleRepeater
from workers.video.sampling.sampler import Sampler
from workers.video.sampling.slots import get_sample_index
from workers.video.sampling.tamper_detection import TamperDetector
from workers.video.sources.video_file import VideoFile

log = logging.getLogger(__name__)

type EmitCallback = Callable[[DecoderMessage], None]
FILE_CREDITS = 64
"""The maximum number of a file's samples that are decoded but not yet polled."""


class StreamReader(ABC):
    def __init__(self, config: SamplingConfig, emit: EmitCallback) -> None:
        self._emit = emit
        self._last_sample_t = float("-inf")
        self._stopped = threading.Event()
        self._config = config
        self._tamper_detector = TamperDetector()
        self._reset_sampler(config)

    @abstractmethod
    def get_thread_targets(self) -> list[Callable[[], None]]: ...

    @abstractmethod
    def handle_command(self, command: ReaderCommand) -> None:
        """Apply or enqueue `command` without blocking. Called from outside the reader's threads."""

    def _reset_sampler(self, config: SamplingConfig) -> None:
        """The tamper detector is retained, or a lens that is already covered would become its reference."""
        if config.rotation != self._config.rotation:  # Otherwise the camera would seem to have been turned.
            self._tamper_detector = TamperDetector()
        self._config = config
        self._sampler = Sampler(config, self._tamper_detector)

    def _sample_frame(self, frame: av.VideoFrame, t: float, arrived_at: float | None = None) -> Sample | None:
        """Emit and return the sample that `frame` yields, if any. Sample times increase, even across sampler resets."""
        sample = self._sampler.sample_frame(frame, t, arrived_at) if t > self._last_sample_t else None
        if sample is not None:
            self._emit_sample(sample)
        return sample

    def _emit_sample(self, sample: Sample) -> None:
        self._last_sample_t = sample.t
        self._emit(sample)


class FileReader(StreamReader):
    def __init__(self, source: FileSource, config: SamplingConfig, emit: EmitCallback) -> None:
        super().__init__(config, emit)
        self._path = source.path
        self._credits = threading.Semaphore(FILE_CREDITS)
        self._resumed = threading.Event()
        self._resumed.set()
        self._cadence = FrameCadence()

    def get_thread_targets(self) -> list[Callable[[], None]]:
        return [self._read_file]

    def handle_command(self, command: ReaderCommand) -> None:
        match command:
            case SetSamplingConfig(config):
                self._reset_sampler(config)
            case GrantCredits(sample_count):
                self._credits.release(sample_count)
            case SetPaused(paused):
                (self._resumed.clear if paused else self._resumed.set)()
            case CloseStream():
                self._stopped.set()
                self._credits.release()
                self._resumed.set()

    def _read_file(self) -> None:
        try:
            with VideoFile(self._path) as video:
                self._emit(FileOpened(video.declared_duration_s))
                self._emit(self._sample_video(video))
        except InputError as error:
            self._emit(FileEnded(0.0, 0.0, str(error), is_rejected=True))
        except Exception as error:
            log.exception("Reading a video file failed")
            read_s = max(0.0, self._last_sample_t)
            self._emit(FileEnded(read_s, read_s, f"decoding failed after {read_s:.1f} s ({type(error).__name__})"))

    def _sample_video(self, video: VideoFile) -> FileEnded:
        last_sample = None
        try:
            for t, frame in video.read_frames():
                self._repeat_sample(last_sample, t)
                self._cadence.record_packet(t, t)
                if sample := self._sample_frame(frame, t):
                    last_sample = sample
                    self._wait_for_credit()
                if self._stopped.is_set():
                    break
        except InputError as error:
            return video.get_failure_status(error)
        status = video.get_end_status()
        self._repeat_sample(last_sample, status.end_s)
        return status

    def _repeat_sample(self, sample: Sample | None, until_s: float) -> None:
        """If the file's frame rate is low, repeat `sample` in the sample intervals before that of `until_s`."""
        if sample is None:
            return
        repeater, interval_s = SampleRepeater(sample, sample.t), min(self._cadence.interval_s, until_s - sample.t)
        for index in range(1, get_sample_index(until_s) - get_sample_index(sample.t)):
            repeated = repeater.repeat_sample(sample.t + index * SAMPLE_INTERVAL_S, interval_s)
            if repeated is None or self._stopped.is_set():
                return
            self._emit_sample(replace(repeated, arrived_at=time.time()))
            self._wait_for_credit()

    def _wait_for_credit(self) -> None:
        self._credits.acquire()
        self._resumed.wait()
