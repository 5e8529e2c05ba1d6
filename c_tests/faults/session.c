/* A ring on a communicator from a session. MPI_Init is never called, so MPI_COMM_WORLD does not exist. */
#include "check.h"

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "org.example.ring", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);

    int rank = rank_in(comm), ranks = size_of(comm), data[10] = {rank}, initialized;
    MPI_Sendrecv_replace(data, 10, MPI_INT, (rank + 1) % ranks, 0, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, comm);
    MPI_Initialized(&initialized);
    printf("rank %d: sum %d, initialized %d\n", rank, data[0], initialized);

    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    return 0;
}
