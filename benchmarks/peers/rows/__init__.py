"""One module for each kind of row. Its `measure(workload)` yields figures."""
