"""The models. They work on row numbers and arrays, and `specs` lists them all."""
