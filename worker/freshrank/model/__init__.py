"""The mathematics: histories, both heads, the rebuild and top-N. No I/O."""
