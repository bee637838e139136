"""This checkout beside another version of dayzero, through the public interface alone. All run on one thread."""

from benchmarks.common import use_one_thread

use_one_thread()
