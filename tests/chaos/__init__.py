"""The proof that nothing is lost or counted twice: real processes under faults. See docs/guarantees.md."""
