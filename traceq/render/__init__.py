"""Shows results. No analysis happens here, and text from a trace always stays text."""
