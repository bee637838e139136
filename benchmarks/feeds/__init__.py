"""Engagement benchmarks. Each takes the folder that holds the tasks' folders. All run on one thread."""

from benchmarks.common import use_one_thread

use_one_thread()
