/* Computes on both sides of many short pauses of recording and in them, and ends in a long one. It prints the seconds
 * that it computed while recording was on and off, and those of the whole run. */
#include "check.h"

static double compute(double seconds)
{
    double from = MPI_Wtime(), now;
    while ((now = MPI_Wtime()) < from + seconds)
        continue;
    return now - from;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    double start = MPI_Wtime(), recorded = 0, paused = 0;
    for (int step = 0; step < 4000; step++) {
        recorded += compute(5e-6);
        MPI_Pcontrol(0);
        paused += compute(50e-6);
        MPI_Pcontrol(1);
        recorded += compute(5e-6);
        MPI_Barrier(MPI_COMM_SELF);
    }
    MPI_Pcontrol(0);
    paused += compute(0.1);
    fprintf(stderr, "recorded %f\npaused %f\nall %f\n", recorded, paused, MPI_Wtime() - start);
    return MPI_Finalize();
}
