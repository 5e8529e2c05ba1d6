/* Spends its time in OpenBLAS, whose kernels have no unwind tables, and in memcpy. */
#include "check.h"

enum { N = 600 };

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *, const int *,
            const double *, const int *, const double *, double *, const int *);

static double a[N * N], b[N * N];

__attribute__((noipa)) void multiply(void)
{
    dgemm_("N", "N", &(int){N}, &(int){N}, &(int){N}, &(double){1}, a, &(int){N}, a, &(int){N}, &(double){0}, b, &(int){N});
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
    for (double end = MPI_Wtime() + 0.8; MPI_Wtime() < end;) {
        multiply();
        copy(sizeof a);
    }
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
