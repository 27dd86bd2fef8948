"""Downloads the default models, so that their transfer overlaps the tests that do not need them yet."""

from huggingface_hub.utils import disable_progress_bars

from schemas.settings import ModelSettings
from workers.inference.factory import DEFAULT_VLM
from workers.inference.model_download import resolve_model_directory


def list_default_models():
    """Return the hub ids among the defaults of `ModelSettings`, and then the default VLM."""
    defaults = [field.default for field in ModelSettings.model_fields.values()]
    return [*(value for value in defaults if isinstance(value, str) and "/" in value), DEFAULT_VLM]


if __name__ == "__main__":
    disable_progress_bars()
    for name in list_default_models():
        resolve_model_directory(name)
        print(name, flush=True)
