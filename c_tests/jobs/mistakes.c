/* mistakes wrong|right: two ranks make mistakes that a small job survives, or do what only looks like them. */
#include "check.h"

enum { MANY = 100 };

#define IGNORE MPI_STATUS_IGNORE

static int rank, other, in, out;
static char *volatile kept;

static MPI_Datatype committed(int items)
{
    MPI_Datatype type;
    MPI_Type_contiguous(items, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void wrong(void)
{
    MPI_Request request;
    MPI_Sendrecv(&out, 1, MPI_INT, other, 0, &in, 1, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Send(&out, 1, MPI_INT, other, 0, WORLD); /* @unsafe */
    MPI_Recv(&in, 1, MPI_INT, other, 0, WORLD, IGNORE);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);            /* @communicator */
        MPI_Datatype brief = committed(i + 1); /* This one sets each new record, and is not to blame. */
        MPI_Type_free(&brief);
        committed(i + 2); /* @datatype */
        if (rank == 1)
            kept = memset(allocate(1 << 20, 1), 1, 1 << 20);
        sleep_ms(15);
    }
    MPI_Ibarrier(WORLD, &request); /* @request */
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Barrier(WORLD);
    if (rank == 1) {
        MPI_Send(&out, 1, MPI_INT, 0, 9, WORLD);              /* @unreceived */
        MPI_Reduce(&out, &in, 1, MPI_INT, MPI_MAX, 0, WORLD); /* @unmatched */
    }
}

static void right(void)
{
    MPI_Request request;
    for (int i = 0; i < MANY; i++)
        committed(i + 1);
    kept = memset(allocate(100 << 20, 1), 1, 100 << 20);

    /* Each rank sends and then receives, and the send of one always meets a receive. */
    if (rank == 0) {
        MPI_Send(&out, 1, MPI_INT, other, 0, WORLD);
        MPI_Recv(&in, 1, MPI_INT, other, 0, WORLD, IGNORE);
        MPI_Send(&out, 1, MPI_INT, other, 0, WORLD);
    } else {
        MPI_Recv(&in, 1, MPI_INT, other, 0, WORLD, IGNORE);
        MPI_Send(&out, 1, MPI_INT, other, 0, WORLD);
        MPI_Recv(&in, 1, MPI_INT, other, 0, WORLD, IGNORE);
    }
    MPI_Irecv(&in, 1, MPI_INT, other, 0, WORLD, &request);
    MPI_Send(&out, 1, MPI_INT, other, 0, WORLD);
    MPI_Wait(&request, IGNORE);

    /* A receive that is freed takes its message unseen. */
    MPI_Irecv(&in, 1, MPI_INT, other, 1, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Ssend(&out, 1, MPI_INT, other, 1, WORLD);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, rank == 0 ? 0 : MPI_UNDEFINED, 0, &comm);
        if (comm != MPI_COMM_NULL) {
            MPI_Barrier(comm);
            MPI_Comm_free(&comm);
        }
        sleep_ms(10);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD);
    other = 1 - rank;
    if (!strcmp(argv[1], "wrong"))
        wrong();
    else
        right();
    return MPI_Finalize();
}
