"""Kafka, through kafka-python, and what its messages hold."""
