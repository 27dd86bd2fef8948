"""Snapshots and clips of HDR video."""

import io

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc

from tests.support.videos import COLOURS, FAST_ENCODER_OPTIONS, write_video
from workers.images import convert_frame, decode_jpeg
from workers.types import SamplingConfig
from workers.video.clips.muxing import cut_clip
from workers.video.sampling.sampler import Sampler
from workers.video.sources.video_file import VideoFile

PQ, HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
AVCOL_SPC_BT2020_NCL = 9
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
SDR_COLOURS = np.array([*COLOURS.values(), (200, 150, 120), (0, 0, 0)])
BAR_WIDTH_PX = 32


def encode_hdr_signal(sdr_colours, color_trc):
    """Apply the BT.2100 encoding to 8-bit SDR colours, with white at 203 nits."""
    nits = 203 * (sdr_colours / 255) ** 2.4 @ BT709_TO_BT2020.T
    if color_trc == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    luminance = (nits @ (0.2627, 0.6780, 0.0593))[:, None] / 1000
    scene = nits / 1000 * np.maximum(luminance, 1e-9) ** (-0.2 / 1.2)
    upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


def write_hdr_bars(path, signal, color_trc, codec="libx265", pix_fmt="yuv420p10le"):
    """Write one second of vertical bars, one for each RGB row of `signal`, whose values are from 0 to 1."""
    pixels = np.tile(np.repeat(signal * 65535, BAR_WIDTH_PX, axis=0).astype(np.uint16), (64, 1, 1))
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 5, FAST_ENCODER_OPTIONS[codec], width=pixels.shape[1], height=64)
        context = stream.codec_context
        context.pix_fmt, context.colorspace = pix_fmt, AVCOL_SPC_BT2020_NCL
        context.color_trc, context.color_primaries = color_trc, ColorPrimaries.BT2020
        for index in range(5):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb48le")
            frame = frame.reformat(format=pix_fmt, dst_colorspace=Colorspace.BT2020, dst_color_range="MPEG")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_first_frame(path):
    with VideoFile(path) as video:
        return next(video.read_frames())[1]


def get_bar_colours(image):
    return image[32, BAR_WIDTH_PX // 2 :: BAR_WIDTH_PX].astype(int)


@pytest.mark.parametrize(
    ("color_trc", "encoding"), [(PQ, {}), (HLG, {}), (HLG, {"codec": "libx264", "pix_fmt": "yuv420p"})]
)
def test_hdr_snapshot_and_clip_have_the_sdr_colours(tmp_path, color_trc, encoding):
    path = write_hdr_bars(tmp_path / "a.mp4", encode_hdr_signal(SDR_COLOURS, color_trc), color_trc, **encoding)
    snapshot = decode_jpeg(Sampler(SamplingConfig(32)).sample_frame(read_first_frame(path), 0).jpeg)
    with av.open(io.BytesIO(cut_clip(path, 0, 1))) as container:
        frame = next(container.decode(video=0))
    assert (frame.color_trc, frame.color_primaries, frame.colorspace, frame.color_range) == (1, 1, 6, 1)
    for image in (snapshot, frame.to_ndarray(format="rgb24")):
        # Compared in linear light, since gamma encoding magnifies rounding errors near black.
        assert (get_bar_colours(image) / 255) ** 2.4 == pytest.approx((SDR_COLOURS / 255) ** 2.4, abs=0.06)


@pytest.mark.parametrize("grey", [False, True])
def test_highlights_above_reference_white_are_not_clipped(tmp_path, grey):
    signal = np.repeat([[0.508], [0.581], [0.652], [1.0]], 3, axis=1)  # 100, 203, 400 and 10,000 nits.
    image = convert_frame(read_first_frame(write_hdr_bars(tmp_path / "a.mp4", signal, PQ)), 960, grey)
    assert get_bar_colours(image).reshape(4, -1).mean(axis=1) == pytest.approx([190, 238, 249, 255], abs=3)


def test_sdr_pixels_are_not_tone_mapped(tmp_path):
    frame = read_first_frame(write_video(tmp_path / "a.mp4", [("red", 0.2)], pix_fmt="yuv420p10le"))
    assert np.array_equal(convert_frame(frame, 960), frame.to_ndarray(format="rgb24"))
