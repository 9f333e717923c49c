"""The right and left lung, found by the segmenter or read from a mask."""
