"""Makes jobs with known causes of lost time from seeds.

Every job fits on two cores. With more than two ranks the common work is sleep, and a rank that has more to compute
gets the first core to itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

PATTERNS = ["halo", "pipeline", "reduction", "farm", "two roles"]
LANGUAGES = ["C", "C++", "Fortran", "Python"]
# What each rank works in a healthy job.
WORK_US = 160_000
# Roughly what a megabyte and a tiny message take between two cores.
MEGABYTE_US, TINY_MESSAGE_US = 200, 0.5
BOTH_CORES = (0, 1)


@dataclass
class Orders:
    """One rank's arguments. A step has two phases, each with work and then an exchange."""

    pattern: int
    layers: int
    steps: int
    work_us: int
    sleeps: int
    second_role: int = 0
    threads: int = 1
    phase: int = 0
    extra_us: int = 0
    blocked_us: int = 0
    stall_step: int = -1
    stall_us: int = 0
    turn_us: int = 0
    root: int = -1
    root_us: int = 0
    large_doubles: int = 0
    tiny_messages: int = 0


@dataclass(frozen=True)
class Truth:
    """What a finding on one planted cause must say."""

    cause: str
    kind: str
    # The ranks that it must name: none if the cause is nobody's in particular, and any if this is None.
    ranks: tuple[int, ...] | None
    # The function that sampling must find, and the mark of the line to name where there is none.
    function: str | None = None
    line: str | None = None
    # Words that tell one lack of cores from another.
    words: str = ""


@dataclass
class Job:
    seed: int
    mpi: str
    language: str
    pattern: str
    orders: list[Orders]
    # Each rank's cores, as indices of the two.
    cores: list[tuple[int, ...]]
    # The core on which another process computes.
    intruder: int | None = None
    truths: list[Truth] = field(default_factory=list)

    @property
    def ranks(self) -> range:
        return range(len(self.orders))

    @property
    def workers(self) -> range:
        return self.ranks[self.pattern == "farm" :]

    def each_step(self, total_us: int) -> int:
        return total_us // self.orders[0].steps

    def give_cores(self, *ranks: int) -> None:
        """Lets these ranks compute undisturbed by those that wait."""
        if len(self.ranks) > 2:
            self.cores = [(0,) if rank in ranks else (1,) for rank in self.ranks]

    def phase_of(self, rank: int) -> str:
        return f"phase {self.orders[rank].phase}"


def slow_rank(job: Job, rank: int, us: int) -> Truth:
    job.orders[rank].extra_us = job.each_step(us)
    job.give_cores(rank)
    return Truth("slow rank", "slow_rank", (rank,), "refine_patches", job.phase_of(rank))


def blocked(job: Job, rank: int, us: int) -> Truth:
    job.orders[rank].blocked_us = job.each_step(us)
    return Truth("blocked rank", "blocked", (rank,), None, job.phase_of(rank))


def stall(job: Job, rank: int, us: int) -> Truth:
    orders = job.orders[rank]
    orders.stall_step, orders.stall_us = 1 + job.seed % (orders.steps - 2), us
    job.give_cores(rank)
    return Truth("stall", "stall", (rank,), "compact_heap", job.phase_of(rank))


def turns(job: Job, _: int, us: int) -> Truth:
    for orders in job.orders:
        orders.turn_us = job.each_step(us)
    return Truth("taking turns", "load_imbalance", (), "rebuild_lists", job.phase_of(0))


def serial_root(job: Job, rank: int, us: int) -> Truth:
    for orders in job.orders:
        orders.root, orders.root_us = rank, job.each_step(us)
    job.give_cores(rank)
    return Truth("serial root", "serial_root", (rank,), "prepare_input", "root")


def busy_master(job: Job, _: int, us: int) -> Truth:
    job.orders[0].extra_us = job.each_step(us + WORK_US // 2)
    job.give_cores(0)
    return Truth("busy master", "serial_root", (0,), "refine_patches", job.phase_of(0))


def slow_role(job: Job, rank: int, us: int) -> Truth:
    half = len(job.ranks) // 2
    ranks = tuple(job.ranks[half:] if rank >= half else job.ranks[:half])
    for member in ranks:
        job.orders[member].blocked_us = job.each_step(us)
    return Truth("blocked role", "blocked", ranks, None, job.phase_of(rank))


def large_transfers(job: Job, _: int, us: int) -> Truth:
    for orders in job.orders:
        orders.large_doubles = job.each_step(us) * 125_000 // MEGABYTE_US
    return Truth("large transfers", "large_transfers", (), None, "large")


def tiny_messages(job: Job, _: int, us: int) -> Truth:
    for orders in job.orders:
        orders.tiny_messages = int(job.each_step(us) / TINY_MESSAGE_US)
    return Truth("tiny messages", "tiny_messages", (), None, "tiny")


def too_many_ranks(job: Job, _rank: int, _us: int) -> Truth:
    for orders in job.orders:
        orders.sleeps = 0
    job.cores = [BOTH_CORES for _ in job.ranks]
    return Truth("too many ranks", "shared_cores", None, words=f"{len(job.ranks)} ranks")


def same_binding(job: Job, rank: int, _: int) -> Truth:
    job.cores = [(rank,), (rank,)]
    return Truth("overlapping bindings", "shared_cores", (0, 1), words="bound to")


def intruder(job: Job, rank: int, _: int) -> Truth:
    job.intruder = job.cores[rank][0]
    return Truth("another process", "shared_cores", (rank,), words="other process")


def confined_threads(job: Job, rank: int, us: int) -> Truth:
    job.orders[rank].threads = 2 + (us > WORK_US)
    return Truth("confined threads", "shared_cores", (rank,), words="threads")


Plant = Callable[[Job, int, int], Truth]


def fitting_causes(job: Job) -> list[Plant]:
    causes: list[Plant] = [slow_rank, slow_rank, blocked, stall]
    causes += [busy_master] if job.pattern == "farm" else []
    causes += [slow_role] if job.pattern == "two roles" else []
    # In a pipeline the root and the ranks whose turn it is work beside the others.
    if job.pattern in ("halo", "reduction"):
        causes += [serial_root, turns, turns, turns] if len(job.ranks) == 2 else [serial_root]
    if len(job.ranks) == 2:
        causes += [large_transfers, same_binding, intruder]
        causes += [tiny_messages] if job.language != "Python" else []
        causes += [confined_threads, confined_threads] if job.language.startswith("C") else []
    elif len(job.workers) >= 4:
        causes += [too_many_ranks]
    return causes


def follow_advice(job: Job, plant: Plant, us: int) -> None:
    """Does to a job without the cause what the advice on that cause asks for.

    Sleep, messages and other processes can be removed. Computing cannot, so it is shared out among the ranks.
    """
    if plant in (slow_rank, stall, turns, serial_root):
        for worker in job.workers:
            job.orders[worker].work_us += job.each_step(us) // (2 * len(job.workers))
    elif plant is busy_master:
        all_us = us + WORK_US // 2 + WORK_US * len(job.workers)
        for orders in job.orders:
            orders.work_us = job.each_step(max(WORK_US, all_us // len(job.ranks))) // 2


def make(seed: int, mpis: list[str], mended: bool = False) -> Job:
    """Every fourth job is healthy. A job that is `mended` follows the advice on its first cause."""
    random = Random(seed)
    mpi = random.choice(mpis)
    # MPICH's waiting ranks never give up their cores, and Debian builds mpi4py for Open MPI.
    is_open_mpi = mpi == "openmpi"
    language = random.choice(LANGUAGES if is_open_mpi else LANGUAGES[:3])
    pattern = random.choice([name for name in PATTERNS if is_open_mpi or name != "farm"])
    counts = {"farm": [3, 4, 5], "two roles": [2, 4, 6]}.get(pattern, [2, 3, 4, 6])
    ranks = random.choice(counts) if is_open_mpi else 2
    layers = random.choice([0, 0, 1, 4] if pattern == "reduction" else [1, 2, 4])
    steps, phase = random.choice([12, 24, 48]), random.randrange(2)

    orders = [Orders(PATTERNS.index(pattern), layers, steps, 0, int(ranks > 2), phase=phase) for _ in range(ranks)]
    cores: list[tuple[int, ...]] = [(rank,) if ranks == 2 else BOTH_CORES for rank in range(ranks)]
    job = Job(seed, mpi, language, pattern, orders, cores)
    for rank in job.workers:
        orders[rank].work_us = int(job.each_step(WORK_US // 2) * random.uniform(0.98, 1.02))
        orders[rank].second_role = int(pattern == "two roles" and rank >= ranks // 2)
    if seed % 4 == 0:
        return job

    plant, rank = random.choice(fitting_causes(job)), random.choice(job.workers)
    us = int(WORK_US * random.uniform(0.6, 2.0))
    # The second cause is smaller, and lies in another phase or call, so that the two add up.
    lesser: list[Plant] = []
    if plant in (slow_rank, stall, serial_root, large_transfers) and pattern in ("halo", "reduction"):
        lesser = [blocked, tiny_messages] if ranks == 2 and language != "Python" else [blocked]
    second = random.choice(lesser) if lesser and random.random() < 0.6 else None
    first_us = int(us * 1.5) if second or plant is large_transfers else us
    if mended:
        follow_advice(job, plant, first_us)
    else:
        job.truths.append(plant(job, rank, first_us))
    if second:
        other = (rank + 1) % ranks
        orders[other].phase = 1 - phase
        job.truths.append(second(job, other, us // 2))
    return job
