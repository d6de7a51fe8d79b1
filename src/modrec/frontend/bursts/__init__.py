"""From a stream of samples to labelled bursts: find them, tune to each, and ask a model."""
