"""The systems that dayzero is measured against. None of them imports it."""
