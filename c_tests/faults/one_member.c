/* Collectives on communicators of one member, whose times vary widely although there is nobody to wait for. */
#include "check.h"

int main(int argc, char **argv)
{
    enum { ITEMS = 1 << 20 };
    MPI_Comm own;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_SELF, &own);
    double *in = allocate(ITEMS, sizeof(double)), *out = NULL;
    for (int step = 0; step < 12; step++) {
        /* Memory that has not been touched makes one call in three slow. */
        if (step % 3 == 0)
            out = allocate(ITEMS, sizeof(double));
        MPI_Allreduce(in, out, ITEMS, MPI_DOUBLE, MPI_SUM, step < 6 ? MPI_COMM_SELF : own);
    }
    MPI_Comm_free(&own);
    return MPI_Finalize();
}
