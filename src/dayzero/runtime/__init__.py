"""Where a job runs and what it keeps on disk: temporary files, checkpoints, devices, Ray and progress."""
