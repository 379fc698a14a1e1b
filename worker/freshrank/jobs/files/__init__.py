"""The commands that read or write files of events."""
