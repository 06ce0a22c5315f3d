"""The shapes in which chat products and frameworks save a conversation. Each module reads one."""
