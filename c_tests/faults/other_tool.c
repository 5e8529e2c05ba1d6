/* A small PMPI tool, to be preloaded beside fpmpi. */
#include <mpi.h>
#include <stdio.h>

static int allreduces;

int MPI_Init(int *argc, char ***argv)
{
    printf("other tool: Init\n");
    return PMPI_Init(argc, argv);
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    allreduces++;
    return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Finalize(void)
{
    printf("other tool: %d Allreduces\n", allreduces);
    return PMPI_Finalize();
}
