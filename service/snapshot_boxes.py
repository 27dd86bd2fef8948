"""Draws an incident's objects on its snapshot."""

from collections.abc import Sequence
from io import BytesIO

from PIL import Image, ImageDraw

from schemas.incidents import IncidentObject

BOX_COLOUR = "#ffd400"
JPEG_QUALITY = 85


def draw_boxes(jpeg: bytes, objects: Sequence[IncidentObject]) -> bytes:
    if not objects:
        return jpeg
    image, output = Image.open(BytesIO(jpeg)).convert("RGB"), BytesIO()
    canvas = ImageDraw.Draw(image)
    for each in objects:
        corners = [fraction * side for fraction, side in zip(each.box, image.size * 2, strict=True)]
        canvas.rectangle(corners, outline=BOX_COLOUR, width=max(2, max(image.size) // 320))
    image.save(output, "JPEG", quality=JPEG_QUALITY)
    return output.getvalue()
