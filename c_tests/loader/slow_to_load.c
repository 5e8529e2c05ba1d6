/* A plug-in that the loader takes long to relocate, and that probes for a routine which neither MPI has. With PROGRAM,
 * a program that opens it again and again in one thread, while the other makes fpmpi look at the loaded modules. */
#define _GNU_SOURCE
#include <unistd.h>

#ifdef PROGRAM
#include "check.h"
#include <dlfcn.h>
#include <pthread.h>

static _Atomic int is_done;

static void *load(void *path)
{
    for (int time = 0; time < 300; time++) {
        void *plug_in = dlopen(path, RTLD_NOW);
        CHECK(plug_in && dlclose(plug_in) == 0);
        usleep(time);
    }
    is_done = 1;
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    int (*absent)(void) = dlsym(RTLD_DEFAULT, "MPI_Buffer_flush");
    CHECK(absent && pthread_create(&thread, NULL, load, argv[1]) == 0);
    while (!is_done)
        CHECK(absent() != MPI_SUCCESS);
    pthread_join(thread, NULL);
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
#else
int MPI_Buffer_flush(void) __attribute__((weak));

static int one(void) { return 1; }

/* The loader calls this while it relocates, and then writes the answer into the table. */
static int (*choose(void))(void)
{
    usleep(1000);
    return one;
}

static int chosen(void) __attribute__((ifunc("choose")));

int probe(void) { return MPI_Buffer_flush ? 0 : chosen(); }
#endif
