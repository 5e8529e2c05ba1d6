/* Uses MPI if there is one: found by a weak reference, or by dlsym. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(int *argc, char ***argv) __attribute__((weak));
void mpi_init_(int *error) __attribute__((weak));

void probe_weakly(void) { printf("C %s, Fortran %s\n", MPI_Init ? "found" : "absent", mpi_init_ ? "found" : "absent"); }

void probe_by_name(void)
{
    int (*init)(int *, char ***) = dlsym(RTLD_DEFAULT, "MPI_Init");
    puts(init && init(NULL, NULL) == 0 ? "parallel" : "serial");
}
