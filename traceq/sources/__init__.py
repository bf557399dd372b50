"""From what the user typed to byte streams. Content decides the format, never the file name."""
