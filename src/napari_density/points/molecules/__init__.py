"""From localisations to molecules: beads, blinks and drift."""
