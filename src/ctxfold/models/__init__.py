"""Clients for the models that help: embedders and summarizers."""
