"""Quality on a user's own file: replay it, compare with what else one might run, and tune."""
