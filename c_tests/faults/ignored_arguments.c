/* Collectives on 3 ranks, with nonsense in every argument that the standard ignores. */
#include "check.h"

enum { RANKS = 3, ROOT = 1, BLOCK = 10, NONSENSE = 7777 };

#define NO_TYPE MPI_DATATYPE_NULL

static const int counts[RANKS] = {10, 20, 30}, starts[RANKS] = {0, 10, 30};
static const int even_counts[RANKS] = {BLOCK, BLOCK, BLOCK}, even_starts[RANKS] = {0, BLOCK, 2 * BLOCK};
static int rank, data[60];

static void fill(int first, int count, int value)
{
    for (int i = first; i < first + count; i++)
        data[i] = value;
}

static void check_filled(int first, int count, int value)
{
    for (int i = first; i < first + count; i++)
        CHECK(data[i] == value);
}

/* A block holds its rank's number, plus one. */
static void only_own_block(const int *block_counts, const int *block_starts)
{
    fill(0, COUNT_OF(data), 0);
    fill(block_starts[rank], block_counts[rank], rank + 1);
}

static void check_blocks(const int *block_counts, const int *block_starts)
{
    for (int peer = 0; peer < RANKS; peer++)
        check_filled(block_starts[peer], block_counts[peer], peer + 1);
}

static void allgathers(void)
{
    only_own_block(even_counts, even_starts);
    MPI_Allgather(MPI_IN_PLACE, NONSENSE, NO_TYPE, data, BLOCK, MPI_INT, WORLD);
    check_blocks(even_counts, even_starts);

    only_own_block(counts, starts);
    MPI_Allgatherv(MPI_IN_PLACE, NONSENSE, NO_TYPE, data, counts, starts, MPI_INT, WORLD);
    check_blocks(counts, starts);
}

/* Each gather is followed by the scatter that undoes it. */
static void rooted(void)
{
    only_own_block(even_counts, even_starts);
    if (rank == ROOT) {
        MPI_Gather(MPI_IN_PLACE, NONSENSE, NO_TYPE, data, BLOCK, MPI_INT, ROOT, WORLD);
        check_blocks(even_counts, even_starts);
        MPI_Scatter(data, BLOCK, MPI_INT, MPI_IN_PLACE, NONSENSE, NO_TYPE, ROOT, WORLD);
    } else {
        MPI_Gather(data + even_starts[rank], BLOCK, MPI_INT, NULL, NONSENSE, NO_TYPE, ROOT, WORLD);
        fill(0, BLOCK, 0);
        MPI_Scatter(NULL, NONSENSE, NO_TYPE, data, BLOCK, MPI_INT, ROOT, WORLD);
        check_filled(0, BLOCK, rank + 1);
    }

    only_own_block(counts, starts);
    if (rank == ROOT) {
        MPI_Gatherv(MPI_IN_PLACE, NONSENSE, NO_TYPE, data, counts, starts, MPI_INT, ROOT, WORLD);
        check_blocks(counts, starts);
        MPI_Scatterv(data, counts, starts, MPI_INT, MPI_IN_PLACE, NONSENSE, NO_TYPE, ROOT, WORLD);
    } else {
        MPI_Gatherv(data + starts[rank], counts[rank], MPI_INT, NULL, NULL, NULL, NO_TYPE, ROOT, WORLD);
        fill(0, counts[rank], 0);
        MPI_Scatterv(NULL, NULL, NULL, NO_TYPE, data, counts[rank], MPI_INT, ROOT, WORLD);
        check_filled(0, counts[rank], rank + 1);
    }
}

/* In place, ranks i and j must exchange equally much: here i + j + 1 items, 27 in all. */
static void alltoalls(void)
{
    fill(0, COUNT_OF(data), rank + 1);
    MPI_Alltoall(MPI_IN_PLACE, NONSENSE, NO_TYPE, data, BLOCK, MPI_INT, WORLD);
    check_blocks(even_counts, even_starts);

    const int pair_counts[RANKS] = {rank + 1, rank + 2, rank + 3};
    fill(0, COUNT_OF(data), rank + 1);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, NO_TYPE, data, pair_counts, even_starts, MPI_INT, WORLD);
    check_blocks(pair_counts, even_starts);

    const int byte_starts[RANKS] = {0, BLOCK * sizeof(int), 2 * BLOCK * sizeof(int)};
    const MPI_Datatype types[RANKS] = {MPI_2INT, MPI_2INT, MPI_2INT};
    fill(0, COUNT_OF(data), rank + 1);
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, data, pair_counts, byte_starts, types, WORLD);
    check_blocks(pair_counts, even_starts);
}

static void reductions(void)
{
    fill(0, COUNT_OF(data), 1);
    MPI_Reduce_scatter(MPI_IN_PLACE, data, counts, MPI_INT, MPI_SUM, WORLD);
    check_filled(0, counts[rank], RANKS);

    fill(0, COUNT_OF(data), 1);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, data, BLOCK, MPI_INT, MPI_SUM, WORLD);
    check_filled(0, BLOCK, RANKS);

    fill(0, BLOCK, 1);
    MPI_Reduce(rank == 0 ? MPI_IN_PLACE : data, rank == 0 ? data : NULL, BLOCK, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Bcast(data, BLOCK, MPI_INT, 0, WORLD);
    check_filled(0, BLOCK, RANKS);

    MPI_Allreduce(MPI_IN_PLACE, data, BLOCK, MPI_INT, MPI_SUM, WORLD);
    MPI_Scan(MPI_IN_PLACE, data, BLOCK, MPI_INT, MPI_MAX, WORLD);
    MPI_Exscan(MPI_IN_PLACE, data, BLOCK, MPI_INT, MPI_SUM, WORLD);
    if (rank > 0)
        check_filled(0, BLOCK, rank * RANKS * RANKS);
}

static void in_place(void)
{
    rank = rank_in(WORLD);
    allgathers();
    rooted();
    alltoalls();
    reductions();
}

/* An MPI may accept these or return an error. A question about the null type would go to the world's fatal handler. */
static void zero_counts(void)
{
    MPI_Comm lenient, alone;
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    MPI_Comm_split(lenient, rank_in(WORLD), 0, &alone);
    const int zeros[RANKS] = {0};
    const MPI_Datatype types[RANKS] = {NO_TYPE, NO_TYPE, NO_TYPE};
    printf("Send: %d\n", error_class(MPI_Send(data, 0, NO_TYPE, MPI_PROC_NULL, 0, lenient)));
    int code = MPI_Sendrecv(data, 0, NO_TYPE, 0, 0, data + 1, 0, NO_TYPE, 0, 0, alone, MPI_STATUS_IGNORE);
    printf("Sendrecv: %d\n", error_class(code));
    code = MPI_Alltoallw(data, zeros, zeros, types, data + 1, zeros, zeros, types, lenient);
    printf("Alltoallw: %d\n", error_class(code));
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {SCENARIO(in_place), SCENARIO(zero_counts)};
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
