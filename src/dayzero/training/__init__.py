"""From a data set to a fitted model and its catalogue."""
