/* neighbours KIND: neighbourhood collectives on four ranks, whose members are the world's ranks in reverse.
 *
 *   grid        MPI_Neighbor_alltoallv on a 2 x 2 grid whose first axis wraps; block i has i + 1 ints
 *   graph       MPI_Ineighbor_allgather of 5 ints on a star around member 0
 *   ring        MPI_Neighbor_alltoall of 3 ints to the next member, twice, on a distributed graph
 *   null        the same, with MPI_PROC_NULL as a second neighbour
 *   persistent  the ring, by one persistent request that is started twice */
#include "check.h"

#if MPI_VERSION < 4
#include <mpi-ext.h>
#define MPI_Neighbor_alltoall_init MPIX_Neighbor_alltoall_init
#endif

static int out[64], in[64];

static void grid(MPI_Comm members)
{
    MPI_Comm comm;
    MPI_Cart_create(members, 2, (int[]){2, 2}, (int[]){1, 0}, 0, &comm);
    /* Where both neighbours on an axis are one process, MPIs differ on which block meets which, so all have room. */
    int places[] = {0, 8, 16, 24};
    MPI_Neighbor_alltoallv(out, (int[]){1, 2, 3, 4}, places, MPI_INT, in, (int[]){8, 8, 4, 3}, places, MPI_INT, comm);
}

static void star(MPI_Comm members)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Graph_create(members, 4, (int[]){3, 4, 5, 6}, (int[]){1, 2, 3, 0, 0, 0}, 0, &comm);
    MPI_Ineighbor_allgather(out, 5, MPI_INT, in, 5, MPI_INT, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void ring(MPI_Comm members, int degree, int is_persistent)
{
    MPI_Comm comm;
    MPI_Request request;
    int member = rank_in(members), weights[] = {1, 1};
    int sources[] = {(member + 3) % 4, MPI_PROC_NULL}, destinations[] = {(member + 1) % 4, MPI_PROC_NULL};
    MPI_Dist_graph_create_adjacent(members, degree, sources, weights, degree, destinations, weights, MPI_INFO_NULL, 0,
                                   &comm);
    out[0] = member;
    if (is_persistent)
        MPI_Neighbor_alltoall_init(out, 3, MPI_INT, in, 3, MPI_INT, comm, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        if (is_persistent) {
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Neighbor_alltoall(out, 3, MPI_INT, in, 3, MPI_INT, comm);
        }
        CHECK(in[0] == sources[0]);
    }
    if (is_persistent)
        MPI_Request_free(&request);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2 && size_of(WORLD) == 4);
    MPI_Comm members;
    MPI_Comm_split(WORLD, 0, -rank_in(WORLD), &members);
    if (!strcmp(argv[1], "grid"))
        grid(members);
    else if (!strcmp(argv[1], "graph"))
        star(members);
    else
        ring(members, strcmp(argv[1], "null") ? 1 : 2, !strcmp(argv[1], "persistent"));
    return MPI_Finalize();
}
