"""Gemini's own format: `contents`, each a role and a list of parts."""
