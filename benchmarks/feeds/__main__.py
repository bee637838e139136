"""Run the peers and dayzero side by side: accuracy on each task, then speed."""

from benchmarks.feeds import accuracy, product, speed

tasks = product.chosen_tasks(__doc__)
accuracy.run(tasks)
speed.run(tasks)
