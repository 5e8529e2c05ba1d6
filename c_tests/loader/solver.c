/* A library that is written for stand_in.c. Each function prints what the stand-ins gave it. */
#include <stdio.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(int comm);
int MPI_Send(const void *data, int count, int type, int to, int tag, int comm);
int MPI_Finalize(void);
void mpi_barrier_(const int *comm, int *error);
void mpi_send_(const void *, const int *, const int *, const int *, const int *, const int *, int *error);

void solve_in_c(void)
{
    int sent = MPI_Send("", 1, 2, 3, 4, 5);
    printf("C: %d %d\n", sent, MPI_Barrier(40));
}

void solve_in_fortran(void)
{
    int sent, met;
    mpi_send_("", &(int){1}, &(int){2}, &(int){3}, &(int){4}, &(int){5}, &sent);
    mpi_barrier_(&(int){50}, &met);
    printf("Fortran: %d %d\n", sent, met);
}

void solve_from_start_to_end(void)
{
    int started = MPI_Init(NULL, NULL);
    solve_in_c();
    printf("ends: %d %d\n", started, MPI_Finalize());
}
