"""Checks a class that nears its threshold with the object detector and the video encoder, before it can alert."""
