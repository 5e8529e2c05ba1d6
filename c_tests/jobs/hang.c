/* hang HOW: four ranks that get stuck. Tests find a call's line by the label in its comment. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

/* Ranks 0 to 2 each receive from the next before they send. */
static void cycle(int rank)
{
    int item = 0;
    if (rank < 3) {
        MPI_Recv(&item, 1, MPI_INT, (rank + 1) % 3, 5, WORLD, MPI_STATUS_IGNORE); /* @cycle */
        MPI_Send(&item, 1, MPI_INT, (rank + 2) % 3, 5, WORLD);
    }
    MPI_Barrier(WORLD); /* @after-cycle */
}

/* Rank 2 sends tag 8 where rank 3 expects tag 9. */
static void wrong_tag(int rank)
{
    int item = 0;
    MPI_Request request;
    if (rank == 2)
        MPI_Ssend(&item, 1, MPI_INT, 3, 8, WORLD); /* @tag-send */
    if (rank == 3) {
        MPI_Irecv(&item, 1, MPI_INT, 2, 9, WORLD, &request); /* @tag-receive */
        MPI_Wait(&request, MPI_STATUS_IGNORE);               /* @tag-wait */
    }
    MPI_Barrier(WORLD); /* @after-tag */
}

/* Rank 1 leaves the fourth sum out, and goes on computing. */
static void skip(int rank)
{
    for (int step = 0, sum; step < 4; step++) {
        while (rank == 1 && step == 3)
            sleep_ms(1000);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD); /* @skipped */
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2 && size_of(WORLD) == 4);
    void (*hang)(int) = !strcmp(argv[1], "cycle") ? cycle : !strcmp(argv[1], "tag") ? wrong_tag : skip;
    hang(rank_in(WORLD));
    return MPI_Finalize();
}
