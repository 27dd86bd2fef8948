"""Vision-language model back ends."""

MIN_ANSWER_PROBABILITY = 0.01
"""If "yes" and "no" together have a lower probability than this, the model is not answering the question."""
