/* Three barriers in a region, for linking against an installed fpmpi. */
#include <fpmpi.h>
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    fpmpi_region_begin("solve");
    for (int step = 0; step < 3; step++)
        MPI_Barrier(MPI_COMM_WORLD);
    fpmpi_region_end();
    return MPI_Finalize();
}
