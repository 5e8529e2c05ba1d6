/* A plug-in that calls MPI through a handle on the library, as Julia and ctypes do. */
#define _GNU_SOURCE
#include "check.h"
#include <dlfcn.h>

static void *routine(const char *name)
{
    Dl_info mpi;
    CHECK(dladdr((void *)PMPI_Init, &mpi));
    return dlsym(dlopen(mpi.dli_fname, RTLD_NOW), name);
}

void init_by_handle(void) { CHECK(((int (*)(int *, char ***))routine("MPI_Init"))(NULL, NULL) == MPI_SUCCESS); }

void finalize_by_handle(void) { CHECK(((int (*)(void))routine("MPI_Finalize"))() == MPI_SUCCESS); }
