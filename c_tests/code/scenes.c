/* Programs whose call paths and functions are known. The first argument names the scene.
 * Build with -O2 -rdynamic: there are no frame pointers, and the library can name the functions. */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")

static double seconds_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Runs on a core for this long, inside the function that it is inlined into. */
__attribute__((always_inline)) static inline void burn(double seconds)
{
    for (double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + seconds; seconds_on(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 50000; i++) {}
}

FRAME void stencil(double seconds) { burn(seconds); }
FRAME void refine(double seconds) { burn(seconds); }

/* The wrapper layer: every scene calls MPI from this one site. */
FRAME void reduce(MPI_Comm comm)
{
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size_of(comm));
}

FRAME void layer(MPI_Comm comm) { reduce(comm); STAY(); }
FRAME void cheap_sum(void) { layer(MPI_COMM_SELF); STAY(); }
FRAME void total_energy(void) { layer(WORLD); STAY(); }
FRAME void after_output(void) { layer(WORLD); STAY(); }

/* Rank 1 refines for 0.2 s in all before total_energy, and sleeps for 0.1 s before after_output. */
FRAME void late(void)
{
    for (int step = 0; step < 10; step++) {
        for (int i = 0; i < 1000; i++)
            cheap_sum();
        stencil(0.02);
        if (rank_in(WORLD) == 1)
            refine(0.02);
        total_energy();
        if (rank_in(WORLD) == 1)
            usleep(10000);
        after_output();
    }
}

/* What runs while recording is off is in no figure. */
FRAME void paused(void)
{
    cheap_sum();
    MPI_Pcontrol(0);
    refine(0.1);
    MPI_Pcontrol(1);
    stencil(0.05);
    cheap_sum();
}

/* Rank 0 waits for good, and rank 1 computes. */
FRAME void stuck(void)
{
    for (int i = 0; i < 2000; i++)
        cheap_sum();
    while (rank_in(WORLD) == 1)
        refine(1);
    total_energy();
    STAY();
}

/* 2^12 paths, one for each sequence of two calls. */
FRAME void branch(int depth)
{
    if (depth == 0) {
        cheap_sum();
    } else {
        branch(depth - 1);
        branch(depth - 1);
    }
    STAY();
}

FRAME void descend(int depth)
{
    depth == 0 ? cheap_sum() : descend(depth - 1);
    STAY();
}

FRAME void in_fiber(void) { cheap_sum(); STAY(); }
FRAME void in_jit(void) { cheap_sum(); STAY(); }

/* For a moment, its saved frame pointer and its return address are rubbish. */
FRAME __attribute__((optimize("no-omit-frame-pointer"))) void in_damaged(size_t frame, size_t address)
{
    volatile size_t *saved = __builtin_frame_address(0), right[2] = {saved[0], saved[1]};
    saved[0] = frame, saved[1] = address ? address : right[1];
    cheap_sum();
    saved[0] = right[0], saved[1] = right[1];
}

/* Its own frame can be found only through the frame pointer. */
FRAME __attribute__((optimize("no-omit-frame-pointer"))) void above_damaged(size_t frame, size_t address)
{
    in_damaged(frame, address);
    STAY();
}

FRAME void foreign(void)
{
    /* The fiber's stack has closed pages on both sides. */
    size_t bytes = 1 << 16;
    char *area = mmap(NULL, 3 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(area + bytes, bytes, PROT_READ | PROT_WRITE) == 0);
    static ucontext_t fiber, home;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = area + bytes, .ss_size = bytes};
    fiber.uc_link = &home;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&home, &fiber);

    /* Code that calls its argument, and has no unwind table. */
#ifdef __x86_64__
    static const unsigned char code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
#else
    static const unsigned code[] = {0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = mmap(NULL, bytes, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    ((void (*)(void (*)(void)))page)(in_jit);

    size_t rubbish[] = {0, 8, (size_t)area, (size_t)area + 2 * bytes - 8, (size_t)&bytes + (1ul << 32), ~0ul - 8};
    for (int i = 0; i < COUNT_OF(rubbish); i++) {
        above_damaged(rubbish[i], 0);
        above_damaged(rubbish[i], rubbish[i]);
    }
    descend(1000);

    int status;
    if (fork() == 0)
        exit(7);
    CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static pthread_barrier_t all_done;

static void *compute(void *is_last)
{
    stencil(0.1);
    pthread_barrier_wait(&all_done);
    while (!is_last)
        pause();
    return NULL;
}

/* Three threads compute for 0.1 s each, on the one core that the program is running on. */
FRAME void confined(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    int core = sched_getcpu();
    CPU_SET(core, &one);
    printf("%d\n", core);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    pthread_t thread;
    pthread_barrier_init(&all_done, NULL, 3);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&thread, NULL, compute, NULL) == 0);
    compute(&thread);
    cheap_sum();
}

/* Answers perf_event_open as a container or a service manager may. */
static void filter_sampling(unsigned answer)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, answer),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
}

FRAME void branches(void) { branch(12); STAY(); }
FRAME void brief(void) { stencil(0.05); cheap_sum(); STAY(); }

int main(int argc, char **argv)
{
    if (argc > 2)
        filter_sampling(strcmp(argv[2], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
    MPI_Init(&argc, &argv);
    void (*scene)(void) = dlsym(RTLD_DEFAULT, argv[1]);
    CHECK(scene != NULL);
    scene();
    MPI_Finalize();
    return 0;
}
