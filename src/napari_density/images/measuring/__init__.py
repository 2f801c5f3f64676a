"""From an image and its labels to their table, window by window."""
