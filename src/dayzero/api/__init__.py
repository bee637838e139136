"""The public verbs, which take ids and tables."""
