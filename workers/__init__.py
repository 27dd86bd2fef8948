"""Video decoding, model inference and detection."""
