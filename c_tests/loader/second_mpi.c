/* A plug-in that brings another MPI than the job's, and runs it as a world of one. */
#include "check.h"

void run_second_mpi(void)
{
    int own = 7, sum = 0;
    /* Without the launcher's variables, which are meant for the first MPI. */
    clearenv();
    setenv("PATH", "/usr/bin", 1);
    setenv("UCX_TLS", "self", 1);
    MPI_Init(NULL, NULL);
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    printf("a world of %d has %d\n", size_of(WORLD), sum);
    MPI_Finalize();
}
