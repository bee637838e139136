"""With the skips dropped: recall@10 and nDCG@10 over all live unseen items, beside popularity and ALS."""

from benchmarks.common import print_table
from benchmarks.feeds import product
from benchmarks.feeds.accuracy import gain
from benchmarks.feeds.peers import likes
from dayzero.data.times import as_datetime
from dayzero.evaluation.evaluating import replaying
from dayzero.evaluation.ranking import Ranking
from dayzero.runtime.job import Job
from dayzero.training.prepared import PreparedData


def asking(peer):
    return lambda case: peer.scores(case.like["user"][0], as_datetime(case.like["time"][0]), case.candidates)


if __name__ == "__main__":
    for task in product.chosen_tasks(__doc__, ["movietweetings", "movielens"]):
        parts = product.test_split(task, likes_only=True)
        training = PreparedData(parts.known, task.validate_from)
        ranking = Ranking(parts, training.live_window)
        ours = ranking.metrics(replaying(training.fit("auto", {}, Job()), parts.later))
        rows = [["dayzero", *(f"{values[0]:.4f}" for values in ours.values())]]
        for name, peer in (("recent popularity", likes.popular), ("ALS with fold-in", likes.als)):
            theirs = ranking.metrics(asking(peer(task)))
            rows.append([name, *(f"{values[0]:.4f}" for values in theirs.values())])
            rows.append([f"dayzero less {name}", *(gain(ours[metric], theirs[metric]) for metric in ours)])
        print_table(task.name, ["", *ours], rows)
        print(f"\n{ranking.protocol.strip()}")
