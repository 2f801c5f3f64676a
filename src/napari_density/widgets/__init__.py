"""The dock widgets: they ask and show, and compute nothing."""
