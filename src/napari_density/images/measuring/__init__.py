"""Measuring labelled objects in pixels that are in memory, with the axes Z, Y and X."""
