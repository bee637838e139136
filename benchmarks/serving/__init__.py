"""Benchmarks of the HTTP service. All load goes to loopback, and is bounded in count and time."""
