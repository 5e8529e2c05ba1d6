/* With LOWER, a library that calls MPI in its constructor. With UPPER, one that needs it and reads the result in its own
 * constructor. Otherwise a program that is linked with the upper one, or opens it if it is given its path. */
#include "guest.h"

extern int world_size;
int size_when_loaded(void) __attribute__((weak));

#if defined LOWER
int world_size;

__attribute__((constructor)) static void start(void)
{
    int is_running, one = 1;
    MPI_Initialized(&is_running);
    if (!is_running)
        MPI_Init(NULL, NULL);
    MPI_Allreduce(&one, &world_size, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    world_size *= size_of(WORLD);
}
#elif defined UPPER
static int seen;

__attribute__((constructor)) static void start(void) { seen = world_size; }

int size_when_loaded(void) { return sum_alone(seen); }
#else
int main(int argc, char **argv)
{
    int (*size)(void) = size_when_loaded;
    if (argc > 1) {
        MPI_Init(NULL, NULL);
        size = dlsym(open_library(argv[1], RTLD_NOW), "size_when_loaded");
    }
    printf("%d ranks\n", size());
    return MPI_Finalize();
}
#endif
