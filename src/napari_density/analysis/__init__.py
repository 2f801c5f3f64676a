"""Questions about a result: resolution, stability, significance and agreement."""
