"""Tokens, words and sentences."""
