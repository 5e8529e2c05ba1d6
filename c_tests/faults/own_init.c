/* Linked into a program, this takes its MPI_Init past any preloaded library. */
#include <mpi.h>

int MPI_Init(int *argc, char ***argv)
{
    int provided;
    return PMPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &provided);
}
