/* Open MPI 4's persistent collectives: an Allreduce of 100 doubles and a Bcast of 10, each started 5 times. */
#include "check.h"
#include <mpi-ext.h>

int main(int argc, char **argv)
{
    double own[100] = {1}, sum[100];
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPIX_Allreduce_init(own, sum, 100, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    MPIX_Bcast_init(own, 10, MPI_DOUBLE, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int step = 0; step < 10; step++) {
        MPI_Start(&requests[step % 2]);
        MPI_Wait(&requests[step % 2], MPI_STATUS_IGNORE);
    }
    CHECK(sum[0] == size_of(WORLD));
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    return MPI_Finalize();
}
