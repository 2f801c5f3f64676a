"""Pictures to weighted pixels, labels back, and measurements."""
