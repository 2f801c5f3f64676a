"""The shared vocabulary: parameters, settings, results, units, errors and progress."""
