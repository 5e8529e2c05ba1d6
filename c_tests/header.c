/* Uses all that fpmpi.h declares. It is C and C++ at once, and links without the library. */
#include <fpmpi.h>

#include <assert.h>
#include <mpi.h>
#include <stdio.h>

static_assert(FPMPI_PROF_ON == 0x1 && FPMPI_PROF_COLLSYNC == 0x2 && FPMPI_PROF_DESTS == 0x4, "FPMPI-2's values");
static_assert(FPMPI_PROF_WAITTIME == 0x8 && FPMPI_PROF_WAITTIME_SIZE == 0x10, "FPMPI-2's values");
static_assert(FPMPI_PROF_COLLSYNC_ALT == 0x20 && FPMPI_PROF_DESTVOL == 0x40, "FPMPI-2's values");
static_assert(FPMPI_PROF_DESTVOL_DETAIL == 0x80 && FPMPI_PROF_END_PHASE == 0xffff, "FPMPI-2's values");

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    fpmpi_region_begin("solve");
    MPI_Barrier(MPI_COMM_WORLD);
    fpmpi_region_end();
    fpmpi_EndPhase("first");
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Pcontrol(FPMPI_PROF_END_PHASE, "second");
    MPI_Finalize();
    printf("finished\n");
    return 0;
}
