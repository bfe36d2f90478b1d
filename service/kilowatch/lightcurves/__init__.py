"""Points, and their store."""
