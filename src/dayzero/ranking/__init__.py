"""From a query to a list: filter, retrieve, score and arrange."""
