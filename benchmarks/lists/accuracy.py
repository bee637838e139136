"""Lists of ten from the whole catalogue: dayzero with default settings, beside peers tuned on validation queries."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from benchmarks.lists import product
from benchmarks.lists.peers import RESULTS, Peer, Tuned, counts, ease, hot, lambdarank, sasrec
from benchmarks.lists.tasks import FIGURES, Task, load, task_folders, task_parser

CHEAP_PEERS: dict[str, Peer] = {
    "popularity": counts.popularity,
    "hot": hot.tuned,
    "co-visitation": counts.covisitation,
    "ease": ease.tuned,
}


def cached(name: str, peer: Peer, task: Task, folder: Path) -> Tuned:
    """Delete the file to run the peer again."""
    path = folder / f"{task.name}-{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(peer(task)._asdict()))
    return Tuned(**json.loads(path.read_text()))


def row(name: str, runs: list[dict[str, float]], note: str) -> list[str]:
    means = [np.mean([run[figure] for run in runs]) for figure in FIGURES]
    return [name, *(f"{mean:.4f}" for mean in means[:-1]), f"{means[-1]:,.0f}", note]


def product_row(task: Task, seeds: int) -> list[str]:
    figures = [task.figures(product.run(task, seed)) for seed in range(seeds)]
    by_seed = ", ".join(f"{each['nDCG']:.4f}" for each in figures)
    return row("dayzero", figures, f"nDCG by seed: {by_seed}")


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many to run dayzero with; 0 for the peers alone")
    parser.add_argument("--validation", action="store_true", help="dayzero alone, without reading a test row")
    parser.add_argument("--peers", nargs="*", default=list(CHEAP_PEERS), choices=[*CHEAP_PEERS, "lambdarank", "sasrec"])
    parser.add_argument("--results", type=Path, default=RESULTS, help="where the peers' lists are kept")
    sasrec.add_arguments(parser)
    arguments = parser.parse_args()
    peers = CHEAP_PEERS | {"lambdarank": lambdarank.tuned, "sasrec": partial(sasrec.tuned, arguments=arguments)}

    for task in map(load, task_folders(arguments)):
        rows = []
        for name in [] if arguments.validation else arguments.peers:
            settings, lists = cached(name, peers[name], task, arguments.results)
            note = ", ".join(f"{key} {value:.3g}" for key, value in settings.items())
            rows.append(row(name, [task.figures(lists)], note))
        if arguments.seeds:
            rows.append(product_row(task.validation if arguments.validation else task, arguments.seeds))
        period = "validation" if arguments.validation else "test"
        print_table(f"{task.name}, {period}", ["", *FIGURES, "settings"], rows)


if __name__ == "__main__":
    main()
