"""Point tables to feature vectors, the choice of parameters, and measurements."""
