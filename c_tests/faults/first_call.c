/* Its first call is a nonblocking collective on the world, which one that a profiler makes in MPI_Init would match. */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int own = 100 + rank_in(WORLD), sum = -1;
    MPI_Request request;
    MPI_Iallreduce(&own, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    printf("sum %d\n", sum);
    return MPI_Finalize();
}
