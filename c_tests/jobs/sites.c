/* sites PLUGIN: calls MPI from the program, from inlined code, through a wrapper, and from a library that is closed
 * before the end. Tests find a call's line by the label in its comment. */
#include "check.h"
#include <dlfcn.h>

static inline __attribute__((always_inline)) void inlined_sum(int *item)
{
    CHECK(MPI_Allreduce(MPI_IN_PLACE, item, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS); /* @inlined */
}

static __attribute__((noinline)) void wrapped_broadcast(int *item)
{
    CHECK(MPI_Bcast(item, 1, MPI_INT, 0, MPI_COMM_WORLD) == MPI_SUCCESS); /* @wrapper */
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2);
    int item = 1;
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy); /* @dup */
    MPI_Barrier(copy);                   /* @barrier */
    inlined_sum(&item);                  /* @inliner */
    wrapped_broadcast(&item);
    wrapped_broadcast(&item);

    void *plugin = dlopen(argv[1], RTLD_NOW);
    CHECK(plugin != NULL);
    void (*work)(void) = (void (*)(void))dlsym(plugin, "plugin_work");
    CHECK(work != NULL);
    work();
    CHECK(dlclose(plugin) == 0);
    return MPI_Finalize();
}
