"""What a worker says of itself: its log, its beats, its metrics and its health."""
