"""What to fold and how to lay out the request. Nothing here does I/O."""
