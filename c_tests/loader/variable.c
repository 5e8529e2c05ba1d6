/* A library whose variables are named like Fortran routines of MPI; with PROGRAM, a program that uses one itself. */
#include <stdio.h>

#ifdef PROGRAM
extern long mpi_barrier[4];
void count_waits(void);

int main(void)
{
    mpi_barrier[0] += 10;
    count_waits();
    return 0;
}
#else
double mpi_wait = 0.5;
long mpi_barrier[4] = {1, 2, 3, 4};

void count_waits(void)
{
    mpi_wait += 2;
    printf("%g, %ld to %ld\n", mpi_wait, mpi_barrier[0], mpi_barrier[3]);
}
#endif
