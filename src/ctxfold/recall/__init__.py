"""Finding what a message needs from the past, and writing it as excerpts. No I/O."""
