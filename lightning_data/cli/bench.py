"""The command ``bench``."""

from collections.abc import Mapping, Sequence

from lightning_data.cli.arguments import parse, parser_for, usual_split
from lightning_data.split_names import SPLITS

_GOOD_ENOUGH = 0.9  # of the best rate: fewer workers leave cores and memory to the model

_STAGES = {  # for each, what it covers, and the advice if it is the slowest
    "reading": ("", "Move the data to a local disk, or pass cache=True."),
    "decoding": ("", "cache=True decodes each image only once."),
    "transforming": ("the workers' ops, and making the batch", ""),
    "finishing": ("scaling and mixing, which a Trainer does on its device", ""),
}


def main(command: str, argv: Sequence[str]) -> int:
    """Time the loader with each number of workers, and print the one to use."""
    parser = parser_for(command, "Measure the loader without a model: its rate, where its time goes, and what to set.")
    parser.add_argument("--workers", type=count, nargs="+", metavar="N", help="by default 0, 1, 2, 4, ... all cores")
    parser.add_argument("--seconds", type=duration, default=3.0, help="for each measurement (default: %(default)s)")
    parser.add_argument("--split", choices=SPLITS, help="by default train")
    given, data = parse(parser, argv)

    from lightning_data.explore import timing
    from lightning_data.loading.workers import usable_cores

    split, cores = given.split or usual_split(data), usable_cores()
    loader = data.loader(split)
    dataset, schedule, present = loader.dataset, loader.sampler.schedule, loader.num_workers
    if schedule.drop_last:
        rows: float = schedule.global_batch_size * (schedule.substeps or 1)
    else:
        rows = len(schedule.indices) / len(schedule)
    unit = data._batch_task.unit
    print(f"{type(data).__name__}, {split} split, batches of {schedule.global_batch_size}, {cores} cores\n")

    stages = timing.stages(dataset, schedule, given.seconds)
    print(f"workers  {unit + '/s':>10}")
    rates = {}
    for workers in sorted(set(given.workers or [0, *(2**n for n in range(cores.bit_length())), cores])):
        data.num_workers = workers
        warm_up = max(1, 2 * workers)
        rates[workers] = rows * timing.batches_per_second(data.loader(split, endless=True), warm_up, given.seconds)
        print(f"{workers:>7}  {rates[workers]:>10,.0f}", flush=True)

    print("\nWhere the time goes, in one process:")
    for name, seconds in stages.items():
        share = seconds / sum(stages.values())
        print(f"  {name:<13}{share:>4.0%} {seconds * 1e6:>9,.1f} us a row  {_STAGES[name][0]}".rstrip())
    print(f"\nUse num_workers={enough_workers(rates)} on one device; this setup has {present}.")
    slowest = max(stages, key=stages.__getitem__)
    _, advice = _STAGES[slowest]
    if advice and vars(data).get("cache") is False:
        print(advice)
    return 0


def enough_workers(rates: Mapping[int, float]) -> int:
    """The fewest workers whose rate comes close to the best."""
    return min(workers for workers, rate in rates.items() if rate >= _GOOD_ENOUGH * max(rates.values()))


def count(text: str) -> int:
    """A whole number from 0. argparse names this function in its message."""
    if not text.isdecimal():
        raise ValueError(text)
    return int(text)


def duration(text: str) -> float:
    """A number of seconds above 0. argparse names this function in its message."""
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)
