"""How close the reported waiting is to the truth."""

from statistics import median

from jobs import Bench, print_table

# Microseconds of delay, doubles in a message, and the method of sync time.
CASES = [*((us, 1, "batch") for us in [20_000, 200, 10, 3, 1]), (20_000, 131_072, "batch"), (200, 1, "barrier")]


def waits(bench: Bench) -> None:
    program = bench.build("delays.c")
    rows = []
    errors: dict[str, list[float]] = {}
    for delay_us, doubles, method in CASES:
        errors = {}
        for _ in range(bench.runs):
            output = bench.launch([program, str(delay_us), str(doubles)], bench.library, f"FPMPI_SYNC_METHOD={method}")
            routines = bench.profile()["routines"]
            for routine, truth_s in map(str.split, output.splitlines()):
                errors.setdefault(routine, []).append(routines[routine]["wait_s"]["sum"] / float(truth_s) - 1)
        name = f"{delay_us / 1000:g} ms late, {doubles * 8:,} B, {method}"
        rows.append([name, *(f"{median(samples):+.1%}" for samples in errors.values())])
    print_table(f"{bench.mpi}: error of the reported waiting", ["", *errors], rows)
