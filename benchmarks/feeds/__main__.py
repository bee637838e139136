"""Run the peers and dayzero side by side: accuracy on each task, then speed."""

from benchmarks.feeds import accuracy, product, speed

tasks, with_peers = product.chosen_comparison(__doc__)
accuracy.run(tasks, with_peers)
speed.run(tasks, with_peers)
