"""From a log to batches: choose examples, replay State at each, keep the rows in blocks, and collate them."""
