"""Every Redis key and byte."""
