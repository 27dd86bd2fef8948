"""The detection pipeline that `serve`, `scan`, `eval` and `learn` share."""
