/* Spends its time in OpenBLAS, whose kernels have no unwind tables, and in memcpy. */
#include "check.h"

enum { N = 600 };

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *, const int *,
            const double *, const int *, const double *, double *, const int *);

static double a[N * N], b[N * N];

__attribute__((noipa)) void multiply(int columns)
{
    dgemm_("N", "N", &(int){N}, &columns, &(int){N}, &(double){1}, a, &(int){N}, a, &(int){N}, &(double){0}, b, &(int){N});
    __asm__ volatile("");
}

__attribute__((noipa)) void copy(size_t bytes)
{
    for (int time = 0; time < 100; time++) {
        memcpy(a, b, bytes);
        __asm__ volatile("" ::: "memory");
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    /* A kernel's samples get their callers from an earlier sample in the routines around it. With few columns, those
     * take much of the time. */
    for (double end = MPI_Wtime() + 0.2; MPI_Wtime() < end;)
        multiply(8);
    for (double end = MPI_Wtime() + 0.8; MPI_Wtime() < end;) {
        multiply(N);
        copy(sizeof a);
    }
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
