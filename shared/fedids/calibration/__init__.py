"""What a model learns about benign traffic after its last round: a novelty score, thresholds and typical values."""
