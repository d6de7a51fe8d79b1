"""Likelihood, distribution and feature classifiers, and any method that needs the host."""
