/* Preloaded, this tells the profiler that the host is called TEST_HOST_NAME. MPI keeps the real name,
 * and so its shared memory. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int gethostname(char *name, size_t length)
{
    const char *chosen = getenv("TEST_HOST_NAME");
    Dl_info caller;
    if (chosen && dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libfpmpi")) {
        snprintf(name, length, "%s", chosen);
        return 0;
    }
    int (*next)(char *, size_t) = (int (*)(char *, size_t))dlsym(RTLD_NEXT, "gethostname");
    return next(name, length);
}
