/* The steps of traffic.F90, in C. */
#include <mpi.h>
#include <stdlib.h>

void c_init(void) { MPI_Init(NULL, NULL); }

void c_traffic(void) {
    int values[100] = {0}, rank;
    MPI_Request request;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int message = 1; message <= 10; message++) {
        if (rank == 0) {
            values[99] = message;
            MPI_Send(values, 100, MPI_INT, 1, message, MPI_COMM_WORLD);
        } else {
            MPI_Irecv(values, 100, MPI_INT, 0, message, MPI_COMM_WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            if (values[99] != message)
                abort();
        }
    }
}

void c_finalize(void) { MPI_Finalize(); }
