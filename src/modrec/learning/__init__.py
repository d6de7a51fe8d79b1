"""New classes and channels for a finished model."""
