"""Run seeds: `python -m tests.faults 17` prints one's timeline, and `0:10000` runs many."""

import gc
import logging
import multiprocessing
import os
import sys

import click

from tests.faults.fault_run import FaultRun
from tidelog.shared.runtime.logs import configure_logging


def attempt(seed):
    """What went wrong, if anything, and how to see it again."""
    try:
        FaultRun(seed).run()
    except Exception as error:  # noqa: BLE001 - a service that crashes is a finding too
        what = error if isinstance(error, AssertionError) else repr(error)
        return f"Seed {seed}: {what}\n  To repeat it: .venv/bin/python -m tests.faults {seed}"
    return ""


def timeline(run):
    """The injected faults and commands, interleaved with the log's events."""
    lines = [(at, 1, f"{'':5} {time:8.3f} >>> {words}") for at, time, words in run.actions]
    for entry in run.harness.entries:
        commit = entry.commit
        head = (
            f"#{entry.position:<4} {commit.now % 10**5:8.3f} {commit.writer} (saw #{commit.seen})"
        )
        lines += [(entry.position, 0, f"{head} {e.resource}: {e.words()}") for e in commit.events]
    return "\n".join(text for *_, text in sorted(lines, key=lambda line: line[:2]))


def _prepare():
    configure_logging("text", logging.ERROR)
    # A seed's garbage is best collected once, when it is over.
    gc.freeze()
    gc.set_threshold(100_000)


@click.command(help=__doc__)
@click.argument("seeds", metavar="SEED|FIRST:END")
@click.option("--jobs", default=os.cpu_count(), help="How many processes to use.")
def main(seeds, jobs):
    _prepare()
    first, _, end = seeds.partition(":")
    if not first.isdigit() or not (end or "0").isdigit():
        raise click.BadParameter("give a seed, such as 17, or a range, such as 0:10000.")
    if not end:
        run = FaultRun(int(first))
        try:
            run.run()
        finally:
            print(timeline(run))
        return
    chosen, failures = range(int(first), int(end)), 0
    with multiprocessing.Pool(jobs, _prepare) as pool:
        for done, failure in enumerate(pool.imap(attempt, chosen, chunksize=5), start=1):
            if failure:
                failures += 1
                print(failure, flush=True)
            if done % 500 == 0 or done == len(chosen):
                print(f"{done:,} of {len(chosen):,} seeds run, {failures} failed", flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
