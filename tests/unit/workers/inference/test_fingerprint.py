import numpy as np

from schemas.settings import ModelSettings
from workers.inference.embedding_cache import VectorCache
from workers.inference.fingerprint import compute_fingerprint


def test_fingerprint_follows_weights_precision_and_instruction_set(tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    original = compute_fingerprint(tmp_path, ModelSettings())
    assert compute_fingerprint(tmp_path, ModelSettings(threads=1)) == original
    fingerprints = {original, compute_fingerprint(tmp_path, ModelSettings(precision="fp32"))}
    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    fingerprints.add(compute_fingerprint(tmp_path, ModelSettings()))
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "SSE41")
    fingerprints.add(compute_fingerprint(tmp_path, ModelSettings()))
    assert len(fingerprints) == 4


def test_cached_vectors_are_returned_only_for_the_same_fingerprint(tmp_path):
    def embed_text(fingerprint, value):
        cache = VectorCache(tmp_path, fingerprint, "texts")
        return cache.get_or_embed(["a cat"], str.encode, lambda _: np.full((1, 1), value)).item()

    assert [embed_text("int8", 1), embed_text("fp32", 2), embed_text("int8", 3)] == [1, 2, 1]
