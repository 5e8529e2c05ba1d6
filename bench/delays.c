/* Makes one of two ranks late by known amounts, and prints the true waiting in each routine.
 *
 *   delays MICROSECONDS DOUBLES
 *
 * Both ranks are on one node, so their clocks agree: the truth is the gap between their arrivals. Rank 1 is late two
 * times in three, and rank 0 otherwise; the late rank is the sender or the root.
 */
#include <mpi.h>
#include <stdio.h>

#include "timing.h"

enum { ALLREDUCE, BARRIER, RECV, WAIT, BCAST, ROUTINES };
static const char *const NAMES[ROUTINES] = {"MPI_Allreduce", "MPI_Barrier", "MPI_Recv", "MPI_Wait", "MPI_Bcast"};
static const double NS_PER_ROUTINE = 1.2e8;

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
    double delay_ns = atof(argv[1]) * 1e3;
    int count = atoi(argv[2]);
    double *in = calloc(count, sizeof *in), *out = calloc(count, sizeof *out);
    PMPI_Allreduce(out, in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    for (int routine = 0; routine < ROUTINES; routine++) {
        double waited_ns = 0;
        for (int step = 0; step < NS_PER_ROUTINE / delay_ns; step++) {
            int late = step % 3 != 0;
            MPI_Request request = MPI_REQUEST_NULL;
            if (routine == WAIT && rank != late) MPI_Irecv(in, count, MPI_DOUBLE, late, 0, MPI_COMM_WORLD, &request);
            PMPI_Barrier(MPI_COMM_WORLD);
            double arrival = now_ns(), arrivals[2];
            for (double until = arrival + delay_ns; rank == late && arrival < until;) arrival = now_ns();

            if (routine == ALLREDUCE) MPI_Allreduce(out, in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            else if (routine == BARRIER) MPI_Barrier(MPI_COMM_WORLD);
            else if (routine == BCAST) MPI_Bcast(in, count, MPI_DOUBLE, late, MPI_COMM_WORLD);
            else if (rank == late) MPI_Send(out, count, MPI_DOUBLE, !late, 0, MPI_COMM_WORLD);
            else if (routine == WAIT) MPI_Wait(&request, MPI_STATUS_IGNORE);
            else MPI_Recv(in, count, MPI_DOUBLE, late, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

            PMPI_Allgather(&arrival, 1, MPI_DOUBLE, arrivals, 1, MPI_DOUBLE, MPI_COMM_WORLD);
            double gap = arrivals[late] - arrivals[!late];
            waited_ns += gap > 0 ? gap : routine <= BARRIER ? -gap : 0;
        }
        if (rank == 0) printf("%s %.9f\n", NAMES[routine], waited_ns / 1e9);
    }
    MPI_Finalize();
    return 0;
}
