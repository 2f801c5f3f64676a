"""Who is near whom, and running kernels on threads. Knows nothing of clusters."""
