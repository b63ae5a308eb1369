"""Prints a table for each part, then the targets. Every timed result is checked."""

import click

import rnnverify as rv
from benchmarks.speed import cpu, features, gpu, start_up, sweeps, verdicts
from benchmarks.speed.tables import print_targets

ON_GPU = {name: lambda name=name: gpu.measure(name) for name in gpu.GROUPS} | {
    "sweeps": sweeps.measure,
    "gpu-verdicts": lambda: verdicts.measure("cuda"),
}
ON_HOST = {
    "verdicts": lambda: verdicts.measure("cpu"),
    "cpu": cpu.measure,
    "start-up": start_up.measure,
    "features": features.measure,
}


@click.command(help=f"{__doc__} By default, all the parts that this machine can run.")
@click.argument("parts", nargs=-1, type=click.Choice([*ON_GPU, *ON_HOST]))
def main(parts: tuple[str, ...]) -> None:
    if not parts and not rv.cuda.is_available():
        print(f"There is no GPU, so these are not run: {', '.join(ON_GPU)}.")
        parts = tuple(ON_HOST)
    parts = parts or (*ON_GPU, *ON_HOST)
    if groups := [part for part in parts if part in gpu.GROUPS]:
        gpu.prepare(groups)
    print_targets([target for part in parts for target in (ON_GPU | ON_HOST)[part]()])


if __name__ == "__main__":
    main()
