"""The shapes in which chat products and frameworks save a conversation. Each module `recognizes` one, to `read` it."""
