"""Learning to find objects from a few outlined examples."""
