"""Tables, images and results on disk."""
