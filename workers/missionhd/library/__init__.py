"""The bundled graphs, and the matching of phrases to them."""
