/* Preloaded into test jobs, so that a rank with nothing to do leaves its core to one that has, and
 * ranks do not print into each other's lines.
 *
 * MPICH spins, and Open MPI yields a whole time slice. With more ranks than cores, either way costs
 * milliseconds a message. A short sleep now and then costs microseconds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <time.h>

enum { POLLS_PER_SLEEP = 128 };

static void idle(void)
{
    static _Thread_local unsigned polls;
    if (++polls % POLLS_PER_SLEEP == 0) {
        int saved = errno;
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
        errno = saved;
    }
}

/* Open MPI's progress loop calls this under mpi_yield_when_idle. */
int sched_yield(void)
{
    idle();
    return 0;
}

/* MPICH's progress loop calls this. Python loads UCX with local scope, out of RTLD_NEXT's reach. */
unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*_Atomic next)(void *);
    if (!next)
        next = dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), "ucp_worker_progress");
    unsigned events = next(worker);
    if (events == 0)
        idle();
    return events;
}

/* MPICH makes stdout unbuffered, and then puts writes a line and its end apart. */
void setbuf(FILE *stream, char *buffer)
{
    setvbuf(stream, buffer, buffer != NULL ? _IOFBF : stream == stdout ? _IOLBF : _IONBF, BUFSIZ);
}
