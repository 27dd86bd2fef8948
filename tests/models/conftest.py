import pytest

from schemas.settings import ModelSettings
from service.components import ComponentFactory
from workers.inference.factory import load_encoder


@pytest.fixture(scope="session")
def encoder(clean_environment):
    """The default encoder, shared because each instance loads its weights and calibrates its int8 layers again."""
    return load_encoder(ModelSettings())


@pytest.fixture
def components(encoder):
    """Pass this as `obj` to run a command in this process with the shared encoder."""

    class SharedComponentFactory(ComponentFactory):
        def load_encoder(self, settings):
            return encoder

    return SharedComponentFactory()
