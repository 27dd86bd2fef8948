"""The `watchword` command with the scripted models in place of the real ones.

Files in the directory $TEST_FAULTS inject faults at run time:

- `vlm`: a fault of `ScriptedVlm`; "slow"; or "crash", which kills the worker on a red image.
- `encoder`: "slow"; "slow on red"; or "crash", on a blue image.
"""

import os
import sys
import time
from pathlib import Path

from service.cli.main import app
from service.components import ComponentFactory
lazy from tests.support import fakes

SCRIPTED_COMMAND = [sys.executable, "-P", "-m", "tests.support.scripted"]


def read_fault(model):
    try:
        return (Path(os.environ["TEST_FAULTS"]) / model).read_text() or None
    except KeyError, FileNotFoundError:
        return None


class ScriptedComponentFactory(ComponentFactory):
    def get_command(self):
        return SCRIPTED_COMMAND

    def load_encoder(self, settings):
        class FaultyEncoder(fakes.ColourEncoder):
            def embed_images(self, images):
                fault = read_fault("encoder")
                if fault == "slow":
                    time.sleep(0.5 * len(images))
                if fault == "slow on red" and any(fakes.compute_colour_fractions(image)[0] > 0.5 for image in images):
                    time.sleep(1)
                if fault == "crash" and any(fakes.compute_colour_fractions(image)[2] > 0.5 for image in images):
                    os._exit(70)
                return super().embed_images(images)

        return FaultyEncoder()

    def load_detector(self, settings):
        return fakes.ColourDetector()

    def load_video_encoder(self, settings):
        return fakes.ColourVideoEncoder()

    def compute_vlm_fingerprint(self, settings):
        return "scripted"

    def load_vlm(self, settings):
        class FaultyVlm(fakes.ScriptedVlm):
            def _detect_colours(self, jpegs, deadline):
                self.fault = read_fault("vlm")
                self.delay_s = 0.5 if self.fault == "slow" else 0.0
                colours = super()._detect_colours(jpegs, deadline)
                if self.fault == "crash" and "red" in colours:
                    os._exit(70)
                return colours

        return super().load_vlm(settings) if settings.vlm_url else FaultyVlm()


if __name__ == "__main__":
    app(prog_name="watchword", obj=ScriptedComponentFactory())
