"""Records in, events out: Kafka, files and the mapping that they share."""
