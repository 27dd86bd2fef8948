"""Proposes definition entries from example images and videos: caption, summarize and deduplicate."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from schemas.base import Float32Array
from schemas.definitions import normalize_phrase
from schemas.errors import InputError, VlmError
from schemas.limits import MAX_SIDE_PX
from schemas.tasks import Side
from workers.images import convert_frame, encode_jpeg
from workers.inference.protocols import Encoder, Vlm
from workers.video.sources.container import check_size
from workers.video.sources.video_file import VideoFile

FRAMES_PER_VIDEO = 4
FRAME_SIZE_PX = 512
MAX_PROPOSALS = 8
MAX_WORDS = 16
DUPLICATE_SIMILARITY = 0.9
IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF")
CAPTION_PROMPTS: dict[Side, str] = {
    "normal": "What is happening in this image? Answer in one short sentence.",
    "abnormal": "What is happening in this image? Answer in one short sentence, about the main action or event.",
}
ANOMALY_QUESTION = "Is something unusual or dangerous happening in this image? Answer yes or no."
_PREAMBLE = re.compile(
    r"^(?:in (?:this|the) \w+,? |(?:this|the|it)(?: \w+)? (?:shows|depicts|captures|features) |"
    r"(?:this|it|there) (?:is|are) "
    r"|(?:we|i|you) (?:can )?see |an? (?:black and white |blurry |still )?(?:image|photo|picture|frame|view) of )+",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    r"[.!?](?:\s|$)|\n|[,;] (?:with|which|possibly|likely|suggesting|indicating|as|and (?:the|there))\b"
)
_TRAILING_WORDS = re.compile(r"(?:,? (?:an?|the|and|or|of|in|on|at|to|with|while|his|her|their|is|are|near|next))+$")


def propose_entries(jpegs: Sequence[bytes], side: Side, vlm: Vlm, encoder: Encoder) -> list[str]:
    """Describe the images as short entries, most frequent first."""
    if not jpegs:
        return []
    with ThreadPoolExecutor(vlm.concurrency) as pool:
        jpegs = list(dict.fromkeys(jpegs))
        if side == "abnormal" and len(jpegs) > 1:
            # Most of an abnormal video is normal footage from before and after the event.
            log_odds = list(pool.map(lambda jpeg: vlm.score_questions([jpeg], [ANOMALY_QUESTION])[0], jpegs))
            jpegs = list(compress(jpegs, log_odds >= np.median(log_odds)))
        captions = pool.map(lambda jpeg: vlm.generate_text([jpeg], CAPTION_PROMPTS[side], max_tokens=32), jpegs)
        entries = [entry for entry in map(summarize_caption, captions) if entry]
    if not entries:
        raise VlmError("the model could not describe the example")
    return _deduplicate_entries(entries, encoder.embed_texts(entries))[:MAX_PROPOSALS]


def summarize_caption(caption: str) -> str:
    """Extract the caption's main clause. Unlike a small model's summary, truncation cannot hallucinate."""
    clause = _CLAUSE_END.split(_PREAMBLE.sub("", caption.strip(' \n"')), maxsplit=1)[0]
    clause = re.sub(r" (?:is|are)(?: seen)? (?=\w+ing\b)", " ", " ".join(clause.split()[:MAX_WORDS]))
    clause = _TRAILING_WORDS.sub("", clause.rstrip(","))[:200]
    return clause[0].lower() + clause[1:] if re.search(r"[^\W\d_]", clause) else ""


def extract_example_frames(path: Path) -> list[bytes]:
    """Read an image, or evenly spaced frames of a video, as upright JPEGs. Raises `InputError` with the cause."""
    image = _read_image(path) if path.is_file() else None
    return _sample_video_frames(path) if image is None else [image]


def _deduplicate_entries(entries: Sequence[str], vectors: Float32Array) -> list[str]:
    """Select the medoid of each group of duplicates, largest group first. `vectors` is (entries, dimensions)."""
    keys = np.array([normalize_phrase(entry) for entry in entries])
    similarity = vectors @ vectors.T
    is_duplicate = (similarity >= DUPLICATE_SIMILARITY) | (keys[:, None] == keys)
    remaining, selected = np.ones(len(entries), bool), []
    while remaining.any():
        medoid = int(np.where(remaining, (similarity * is_duplicate)[:, remaining].sum(1), -np.inf).round(4).argmax())
        selected.append(entries[medoid])
        remaining &= ~is_duplicate[medoid]
    return selected


def _read_image(path: Path) -> bytes | None:
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            check_size(*image.size)
            image.thumbnail((FRAME_SIZE_PX, FRAME_SIZE_PX))
            upright = ImageOps.exif_transpose(image).convert("RGBA")
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError:
        raise InputError(f"its resolution is over the limit of {MAX_SIDE_PX} pixels a side") from None
    except InputError:
        raise
    except OSError, ValueError, SyntaxError:
        raise InputError("the image cannot be read: it is damaged or truncated") from None
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    return encode_jpeg(np.asarray(on_white.convert("RGB")))


def _sample_video_frames(path: Path) -> list[bytes]:
    """Sample at an interval that doubles as needed, because a file's declared duration may be missing or wrong."""
    jpegs: list[bytes] = []
    interval_s, next_sample_s = 0.25, 0.0
    with VideoFile(path) as video:
        for t, frame in video.read_frames():
            if t >= next_sample_s:
                jpegs.append(encode_jpeg(convert_frame(frame, FRAME_SIZE_PX)))
                if len(jpegs) > 8 * FRAMES_PER_VIDEO:
                    jpegs, interval_s = jpegs[::2], interval_s * 2
                next_sample_s = (t // interval_s + 1) * interval_s
        if error := video.get_end_status().error:
            raise InputError(error)
    midpoints = (np.arange(FRAMES_PER_VIDEO) + 0.5) / FRAMES_PER_VIDEO
    return [jpegs[index] for index in dict.fromkeys((midpoints * len(jpegs)).astype(int).tolist())]
