"""Any methods, on the same frames."""
