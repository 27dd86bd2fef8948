"""SUVAD (Gao, Yang and Huang): definitions from example images and videos, and VLM review of windows."""
