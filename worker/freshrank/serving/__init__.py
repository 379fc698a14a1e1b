"""Lookups on the live model."""
