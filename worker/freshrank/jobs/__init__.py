"""The work that runs. Start at `worker`: it polls, then calls `decode`, `ingest` and `refresh`."""
