"""Files of events or products. A `table` gives chunks of rows, and `events` makes `blocks` of them."""
