/* Ends in the way that its argument names, once its only session is finalized. */
#include "check.h"
#include <pthread.h>
#include <signal.h>

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    CHECK(argc == 2);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "fpmpi.test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    if (strcmp(argv[1], "pthread_exit") == 0)
        pthread_exit(NULL);
    MPI_Init(NULL, NULL);
    MPI_Barrier(WORLD);
    raise(SIGKILL);
}
