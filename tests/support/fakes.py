"""Scripted models, for tests of logic and faults. They detect only colours, and never import torch."""

import hashlib
import re
import time
from functools import lru_cache

import cv2
import numpy as np

from schemas.errors import VlmError
from workers.images import decode_jpeg
from workers.inference.protocols import VisionModels
from workers.types import DetectedObject

COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "grey": (128, 128, 128),
}
DIMENSIONS = 768
COLOUR_CLASSES = {"red": "person", "blue": "car", "green": "dog", "yellow": "suitcase"}
MIN_OBJECT_AREA_PX = 100


def compute_colour_fractions(image):
    pixels = image[::8, ::8].reshape(-1, 1, 3).astype(int)
    palette = np.array([*COLOURS.values(), (0, 0, 0), (255, 255, 255)])
    nearest = np.abs(pixels - palette).sum(-1).argmin(1)
    return np.bincount(np.minimum(nearest, len(COLOURS) - 1), minlength=len(COLOURS)) / len(nearest)


def find_colour_names(text):
    return [name for name in COLOURS if re.search(rf"\b{name}\b", text.casefold())]


@lru_cache(4096)
def _create_word_vector(word):
    seed = int.from_bytes(hashlib.sha256(word.encode()).digest()[:8])
    vector = np.random.default_rng(seed).standard_normal(DIMENSIONS)
    vector[: len(COLOURS) + 1] = 0
    return vector / np.linalg.norm(vector)


@lru_cache(4096)
def _create_text_vector(text):
    vector = sum(map(_create_word_vector, re.findall(r"\w+", text.casefold())), _create_word_vector(""))
    vector = vector / np.linalg.norm(vector)
    colour_names = find_colour_names(text)
    vector[: len(COLOURS)] = [name in colour_names for name in COLOURS]
    return vector


def _normalize_rows(rows):
    rows = np.array(rows, np.float32).reshape(-1, DIMENSIONS)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class ColourEncoder:
    """An image is similar to the texts that name its colours, with cosine similarities like a real encoder's."""

    name = fingerprint = "colour"
    input_px = 32

    def embed_images(self, images):
        rows = np.zeros((len(images), DIMENSIONS))
        for row, image in zip(rows, images, strict=True):
            row[: len(COLOURS)] = 0.3 * compute_colour_fractions(image)
            row[len(COLOURS)] = 1
        return _normalize_rows(rows)

    def embed_texts(self, texts):
        return _normalize_rows([_create_text_vector(text) for text in texts])

    def embed_sentences(self, texts):
        """Different texts get unrelated vectors."""
        rows = np.array([np.frombuffer(hashlib.shake_128(text.encode()).digest(256), np.int8) for text in texts], "f4")
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class ColourDetector:
    """Reports each patch of a colour in `COLOUR_CLASSES` as an object. `input_shapes` records the images' shapes."""

    name = fingerprint = "colour-detector"
    labels = list(COLOUR_CLASSES.values())

    def __init__(self):
        self.input_shapes = []

    def detect_objects(self, images):
        self.input_shapes += [image.shape[:2] for image in images]
        return [list(self._find_patches(image)) for image in images]

    def _find_patches(self, image):
        height, width = image.shape[:2]
        for colour, label in COLOUR_CLASSES.items():
            mask = cv2.inRange(image, *(np.clip(np.add(COLOURS[colour], offset), 0, 255) for offset in (-90, 90)))
            for x, y, w, h, area in cv2.connectedComponentsWithStats(mask)[2][1:].tolist():
                if area >= MIN_OBJECT_AREA_PX:
                    yield DetectedObject(label, 0.99, (x / width, y / height, (x + w) / width, (y + h) / height))


class ColourVideoEncoder:
    """A clip is similar to the texts that name its colours. `clips` records the input."""

    fingerprint = "colour-video"

    def __init__(self):
        self.clips = []

    def embed_clips(self, clips):
        self.clips += clips
        return ColourEncoder().embed_images([np.concatenate(clip) for clip in clips])

    def embed_texts(self, texts):
        return ColourEncoder().embed_texts(texts)


def create_vision_models(encoder=None, detector=None, video_encoder=None):
    return VisionModels(encoder or ColourEncoder(), detector or ColourDetector(), video_encoder or ColourVideoEncoder())


class ScriptedVlm:
    """Reports the colours in the images. `fault` is "down", "hung" or "blind" (it sees no colour)."""

    name = fingerprint = "scripted"
    concurrency = 1

    def __init__(self, fault=None, delay_s=0.0):
        self.fault = fault
        self.delay_s = delay_s
        self.calls = 0

    def generate_text(self, jpegs, prompt, max_tokens, deadline=None):
        colours = self._detect_colours(jpegs, deadline)
        return f"A {' and '.join(colours)} screen." if colours else "Nothing in particular."

    def score_questions(self, jpegs, questions, deadline=None):
        colours = set(self._detect_colours(jpegs, deadline))
        return [8.0 if self._answer_question(question, colours) else -8.0 for question in questions]

    def _answer_question(self, question, colours):
        """Match the prompt's last line against `colours` or, without images, against the preceding lines."""
        context, _, last_line = question.rpartition("\n")
        return bool(set(find_colour_names(last_line)) & (colours or set(find_colour_names(context))))

    def _detect_colours(self, jpegs, deadline):
        self.calls += 1
        if self.fault == "hung":
            time.sleep(max(0.0, (deadline or time.time() + 3600) - time.time()))
        if self.fault in ("down", "hung"):
            raise VlmError("the model did not answer")
        time.sleep(self.delay_s)
        if self.fault == "blind":
            return []
        fractions = [compute_colour_fractions(decode_jpeg(jpeg)) for jpeg in jpegs]
        return [name for index, name in enumerate(COLOURS) if any(row[index] > 0.3 for row in fractions)]
