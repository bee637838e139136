"""Benchmarks of lists from logs of actions. Most take the folder that holds the tasks' folders. All use one thread."""

from benchmarks.common import use_one_thread

use_one_thread()
