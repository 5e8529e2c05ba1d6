/* Known traffic on communicators of every origin, on 4 ranks. */
#include "check.h"

static int out[100], in[100];

static void several(void)
{
    int rank = rank_in(WORLD);
    MPI_Comm solver, half;
    MPI_Comm_dup(WORLD, &solver);
    MPI_Comm_set_name(solver, "solver");
    for (int i = 0; i < 3; i++)
        MPI_Allreduce(out, in, 10, MPI_INT, MPI_SUM, solver);

    /* The lower half exchanges once, and the upper half twice. */
    MPI_Comm_split(solver, rank / 2, rank, &half);
    for (int i = 0; i <= rank / 2; i++)
        MPI_Sendrecv(out, 100, MPI_INT, 1 - rank % 2, 0, in, 100, MPI_INT, 1 - rank % 2, 0, half, MPI_STATUS_IGNORE);
    MPI_Comm_free(&half);

    MPI_Bcast(out, 25, MPI_INT, 0, WORLD);
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
}

/* Only constructors: of the world, of a duplicate of it, of MPI_COMM_SELF, and of something else. */
static void parents(void)
{
    MPI_Comm duplicate, half, made;
    MPI_Comm_dup(WORLD, &duplicate);
    MPI_Comm_dup(duplicate, &made);
    MPI_Comm_dup(MPI_COMM_SELF, &made);
    MPI_Comm_split(duplicate, rank_in(WORLD) / 2, 0, &half);
    MPI_Comm_dup(half, &made);
    MPI_Comm_split(half, 0, 0, &made);
}

/* A ring over a line of ranks: the last one is next to the first only where the line wraps around. */
static void lines(void)
{
    int ranks = size_of(WORLD), next = (rank_in(WORLD) + 1) % ranks;
    for (int periodic = 0; periodic <= 1; periodic++) {
        MPI_Comm line;
        MPI_Cart_create(WORLD, 3, (int[]){1, ranks, 1}, (int[]){0, periodic, 0}, 0, &line);
        MPI_Comm_set_name(line, periodic ? "periodic" : "open");
        MPI_Sendrecv(out, 1, MPI_INT, next, 0, in, 1, MPI_INT, MPI_ANY_SOURCE, 0, line, MPI_STATUS_IGNORE);
        MPI_Comm_free(&line);
    }
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {SCENARIO(several), SCENARIO(parents), SCENARIO(lines)};
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
