"""The work that runs: ingest, list refresh and rebuild."""
