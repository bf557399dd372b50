"""Runs Perfetto's trace processor and speaks its protocol. Knows nothing of machine learning."""
