/* What the programs share that watch for any trace of the library in their process. */
#ifndef GUEST_H
#define GUEST_H

#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static inline double seconds_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline double now(void) { return seconds_on(CLOCK_MONOTONIC); }

static inline void compute(double seconds)
{
    for (double end = now() + seconds; now() < end;)
        continue;
}

/* A call in which MPI itself makes no system call. */
static inline int sum_alone(int value)
{
    int sum = 0;
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    return sum;
}

/* A stack with a closed page under it. */
static inline char *new_stack(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    char *area = mmap(NULL, page + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED && mprotect(area, page, PROT_NONE) == 0);
    return area + page;
}

static inline void run_on_fiber(void (*function)(void), char *stack, size_t bytes)
{
    static ucontext_t fiber, home;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    fiber.uc_link = &home;
    makecontext(&fiber, function, 0);
    swapcontext(&home, &fiber);
}

static inline void *open_library(const char *path, int mode)
{
    void *library = dlopen(path, mode);
    if (!library)
        fprintf(stderr, "%s\n", dlerror());
    CHECK(library != NULL);
    return library;
}

/* The status of a child that loads a library, which takes the loader's locks. One that hangs dies of SIGALRM. */
static inline int fork_and_load(const char *path)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(20);
        signal(SIGTERM, SIG_IGN);
        void *library = dlopen(path, RTLD_NOW);
        _exit(library && dlclose(library) == 0 ? 7 : 1);
    }
    while (waitpid(child, &status, 0) != child)
        CHECK(errno == EINTR);
    return status;
}

#endif
