/* A library for sites.c. Stripping leaves the name of one of its functions. */
#include "check.h"

static void hidden_work(int *item);

void plugin_work(void)
{
    int item = 1;
    CHECK(MPI_Scan(MPI_IN_PLACE, &item, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS); /* @exported */
    hidden_work(&item);
}

static __attribute__((noinline)) void hidden_work(int *item)
{
    CHECK(MPI_Exscan(MPI_IN_PLACE, item, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS); /* @hidden */
}
