/* With PLUG_IN, a library whose constructor waits for a thread that sets a handler. With RUNTIME, a stand-in for a newer
 * libgcc_s, and with SOLVER a library that needs it. Otherwise a program without MPI: it calls the solver if it was
 * linked with one, and opens the library that it is given. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int only_in_newer_runtime(void);
int solve(void) __attribute__((weak));

#if defined PLUG_IN
static void *ignore_broken_pipes(void *unused)
{
    signal(SIGPIPE, SIG_IGN);
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, ignore_broken_pipes, NULL);
    pthread_join(thread, NULL);
}
#elif defined RUNTIME
int only_in_newer_runtime(void) { return 42; }
#elif defined SOLVER
int solve(void) { return only_in_newer_runtime(); }
#else
int main(int argc, char **argv)
{
    if (solve)
        return printf("solved: %d\n", solve()) < 0;
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    signal(SIGINT, SIG_DFL);
    const char *error = dlerror();
    puts(library ? "opened" : error ? "failed, with a reason" : "failed, with no reason");
    return 0;
}
#endif
