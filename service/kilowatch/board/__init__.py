"""A read-only web page for the astronomer on shift. See docs/board.md."""
