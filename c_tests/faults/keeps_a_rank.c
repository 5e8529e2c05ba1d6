/* A PMPI layer that keeps the last rank for itself inside MPI_Init, as an I/O server does, and shows the program a
 * smaller world. It serves the calls of first_call.c. */
#include <mpi.h>
#include <stdlib.h>

static MPI_Comm programs_world;

static MPI_Comm real(MPI_Comm comm) { return comm == MPI_COMM_WORLD ? programs_world : comm; }

int MPI_Init(int *argc, char ***argv)
{
    int rank, size;
    PMPI_Init(argc, argv);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    PMPI_Comm_split(MPI_COMM_WORLD, rank == size - 1, rank, &programs_world);
    if (rank == size - 1)
        exit(PMPI_Finalize());
    return MPI_SUCCESS;
}

int MPI_Iallreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    return PMPI_Iallreduce(in, out, count, type, op, real(comm), request);
}
