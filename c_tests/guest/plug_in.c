/* A small library, whose one function is called NAME. Builds with names of one length have the same layout. */
#include "guest.h"

#ifndef NAME
#define NAME work
#endif

/* Computes for this long on a core, and then makes this many calls from one place. */
void NAME(double seconds, int calls)
{
    for (double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + seconds; seconds_on(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 50000; i++) {}
    for (int call = 0; call < calls; call++)
        MPI_Barrier(MPI_COMM_SELF);
}

/* The usual way to report on all ranks that some have not found a function. */
const char *explain_missing_function(void)
{
    int is_missing = dlsym(RTLD_DEFAULT, "no_such_function") == NULL;
    return sum_alone(is_missing) ? dlerror() : NULL;
}
