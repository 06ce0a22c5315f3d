"""What is left out of a request, and what stands in for it. No I/O."""
