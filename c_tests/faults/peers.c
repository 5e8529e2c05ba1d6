/* Traffic on 3 ranks whose peers and sizes are not what the arguments say. */
#include "check.h"

enum { ROOM = 1000 };

static int out[ROOM], in[ROOM];

static MPI_Comm reversed_world(void)
{
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, -rank_in(WORLD), &comm);
    return comm;
}

static void pass(MPI_Comm comm, int from, int to, int items)
{
    if (rank_in(comm) == from)
        MPI_Send(out, items, MPI_INT, to, 0, comm);
    if (rank_in(comm) == to)
        MPI_Recv(in, ROOM, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
}

static void reversed(void)
{
    MPI_Comm comm = reversed_world();
    pass(comm, 0, 1, 10);
    pass(comm, 1, 2, 20);
}

/* World rank 0 is late with every message, so that the profile shows whom rank 1 took for the sender. */
static void wildcards(void)
{
    MPI_Comm comm = reversed_world();
    MPI_Request request;
    for (int round = 0; round < 4; round++) {
        if (rank_in(WORLD) == 0) {
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
            sleep_ms(round * 30);
            MPI_Send(out, 7, MPI_INT, 1, round, comm);
            sleep_ms(round * 30);
            MPI_Send(out, 11, MPI_INT, 1, round, comm);
        } else if (rank_in(WORLD) == 1) {
            MPI_Send(NULL, 0, MPI_INT, 2, 0, comm);
            MPI_Recv(in, ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
            MPI_Irecv(in, ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
            MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
        }
    }
}

static void matched_probes(void)
{
    MPI_Comm comm = reversed_world();
    MPI_Message message;
    MPI_Request request;
    if (rank_in(comm) == 0) {
        MPI_Send(out, 5, MPI_INT, 1, 0, comm);
        MPI_Send(out, 300, MPI_INT, 1, 0, comm);
    } else if (rank_in(comm) == 1) {
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, ROOM, MPI_INT, &message, MPI_STATUS_IGNORE);
        for (int found = 0; !found;)
            MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(in, ROOM, MPI_INT, &message, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Mprobe(MPI_PROC_NULL, 0, comm, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, ROOM, MPI_INT, &message, MPI_STATUS_IGNORE);
    }
}

static void open_edges(void)
{
    MPI_Comm line;
    MPI_Request requests[2];
    int left, right;
    MPI_Cart_create(WORLD, 1, (int[]){size_of(WORLD)}, (int[]){0}, 0, &line);
    MPI_Cart_shift(line, 0, 1, &left, &right);
    MPI_Sendrecv(out, 10, MPI_INT, right, 0, in, 10, MPI_INT, left, 0, line, MPI_STATUS_IGNORE);
    MPI_Irecv(in, 20, MPI_INT, right, 0, line, &requests[0]);
    MPI_Isend(out, 20, MPI_INT, left, 0, line, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* One group is world ranks 2 and 1, in that order; the other is world rank 0. */
static void intercommunicator(void)
{
    int rank = rank_in(WORLD), root = rank == 0 ? 0 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Comm group, inter;
    MPI_Comm_split(WORLD, rank > 0, -rank, &group);
    MPI_Intercomm_create(group, 0, WORLD, rank == 0 ? 2 : 0, 9, &inter);
    MPI_Comm_set_name(inter, "inter");

    if (rank == 0) {
        MPI_Send(out, 1, MPI_INT, 0, 0, inter);
        MPI_Send(out, 2, MPI_INT, 1, 0, inter);
    } else {
        MPI_Recv(in, ROOM, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    }

    /* From and to world rank 2; rank 1 stands by. */
    out[0] = rank;
    MPI_Bcast(out, 10, MPI_INT, root, inter);
    CHECK(out[0] == (rank == 1 ? 1 : 2));
    MPI_Reduce(out, in, 20, MPI_INT, MPI_SUM, root, inter);

    /* From and to world rank 0, with a block for each of the other two. */
    if (rank == 0) {
        MPI_Scatter(out, 30, MPI_INT, NULL, 0, MPI_DATATYPE_NULL, MPI_ROOT, inter);
        MPI_Gather(NULL, 0, MPI_DATATYPE_NULL, in, 40, MPI_INT, MPI_ROOT, inter);
    } else {
        MPI_Scatter(NULL, 0, MPI_DATATYPE_NULL, in, 30, MPI_INT, 0, inter);
        MPI_Gather(out, 40, MPI_INT, NULL, 0, MPI_DATATYPE_NULL, 0, inter);
    }

    MPI_Allgather(out, 50, MPI_INT, in, 50, MPI_INT, inter);
    MPI_Alltoall(out, 60, MPI_INT, in, 60, MPI_INT, inter);
    MPI_Barrier(inter);
    MPI_Comm_free(&inter);
}

/* Rounds alternate between the two orders of ranks, and each has a longer type, so that a reused handle means something
 * else. Rank 0 of the communicator sends one item to its rank 1, which has freed both before it waits. */
static void reused_handles(void)
{
    MPI_Request pending = MPI_REQUEST_NULL;
    for (int round = 1; round <= 6; round++) {
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Comm_split(WORLD, 0, round % 2 ? rank_in(WORLD) : -rank_in(WORLD), &comm);
        MPI_Type_contiguous(round, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Wait(&pending, MPI_STATUS_IGNORE);
        if (rank_in(comm) == 0)
            MPI_Send(out, 1, type, 1, 0, comm);
        if (rank_in(comm) == 1)
            MPI_Irecv(in, 100, type, MPI_ANY_SOURCE, 0, comm, &pending);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
    }
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(reversed),   SCENARIO(wildcards),         SCENARIO(matched_probes),
        SCENARIO(open_edges), SCENARIO(intercommunicator), SCENARIO(reused_handles),
    };
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
