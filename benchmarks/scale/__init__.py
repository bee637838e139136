"""Large simulated logs, skew, Ray workers and the GPU."""
