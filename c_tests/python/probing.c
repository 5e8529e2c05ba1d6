/* A plug-in that, like mpi4py 4, calls a large-count routine if a weak reference finds one, and its int twin if not.
 * A profiler that exports them must not make it call a routine that the MPI lacks. It does what traffic.c does. */
#include <mpi.h>
#include <stdlib.h>

int MPI_Send_c(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm) __attribute__((weak));
int MPI_Irecv_c(void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) __attribute__((weak));
int MPI_Allgatherv_c(const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype,
                     MPI_Comm) __attribute__((weak));
int MPI_Pack_c(const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Count *, MPI_Comm) __attribute__((weak));

#define EITHER(name, ...) (name##_c ? name##_c(__VA_ARGS__) : name(__VA_ARGS__))

void probing_traffic(void) {
    int values[100] = {0}, rank;
    MPI_Request request;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int message = 1; message <= 10; message++) {
        if (rank == 0) {
            values[99] = message;
            EITHER(MPI_Send, values, 100, MPI_INT, 1, message, MPI_COMM_WORLD);
        } else {
            EITHER(MPI_Irecv, values, 100, MPI_INT, 0, message, MPI_COMM_WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            if (values[99] != message)
                abort();
        }
    }
}

/* In these the two forms differ in more than the width of an argument: arrays and results are wider too. */
void probing_arrays(void) {
    int rank, all[5] = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int own[3] = {rank + 1, rank + 1, rank + 1};
    if (MPI_Allgatherv_c)
        MPI_Allgatherv_c(own, 2 + rank, MPI_INT, all, (MPI_Count[]){2, 3}, (MPI_Aint[]){0, 2}, MPI_INT, MPI_COMM_WORLD);
    else
        MPI_Allgatherv(own, 2 + rank, MPI_INT, all, (int[]){2, 3}, (int[]){0, 2}, MPI_INT, MPI_COMM_WORLD);

    char packed[64];
    MPI_Count wide = 0;
    int narrow = 0;
    if (MPI_Pack_c)
        MPI_Pack_c(all, 5, MPI_INT, packed, sizeof packed, &wide, MPI_COMM_WORLD);
    else
        MPI_Pack(all, 5, MPI_INT, packed, sizeof packed, &narrow, MPI_COMM_WORLD);
    if (all[1] != 1 || all[4] != 2 || wide + narrow != sizeof all)
        abort();
}
