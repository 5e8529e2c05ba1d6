/* `random FIRST END PLUG_IN UPPER`: for each seed from FIRST up to END, does random things that processes do, between
 * MPI calls and beside them, and prints what it observes. The libraries are builds of plug_in.c and constructors.c. */
#include "guest.h"

#include <dirent.h>
#include <fenv.h>
#include <link.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/time.h>

enum { STEPS = 24, SMALL_STACK_BYTES = 32 << 10 };

struct actor {
    unsigned long long random;
    char notes[4096];
};

static const char *plug_in, *upper;
static char *small_stack, *main_stack;
static _Atomic int handled, on_foreign_stack, helper_is_done;
static _Thread_local int is_main;
static int fiber_sum;

static int below(struct actor *actor, int limit)
{
    actor->random = actor->random * 6364136223846793005ull + 1442695040888963407ull;
    return (int)((actor->random >> 33) % (unsigned)limit);
}

static void note(struct actor *actor, const char *what, long value)
{
    size_t used = strlen(actor->notes);
    snprintf(actor->notes + used, sizeof actor->notes - used, " %s=%ld", what, value);
}

/* Some calls, now and then after enough computing to make the library walk the stack. Only the main thread makes any. */
static int call_mpi(struct actor *actor)
{
    int sum = 0;
    if (below(actor, 4) == 0)
        compute(0.0012);
    for (int calls = 1 + below(actor, 20); is_main && calls > 0; calls--)
        sum += sum_alone(calls);
    return sum;
}

static void load_and_unload(struct actor *actor)
{
    int modes[] = {RTLD_NOW, RTLD_LAZY, RTLD_NOW | RTLD_GLOBAL, RTLD_LAZY | RTLD_DEEPBIND};
    /* Open MPI's handles are addresses, of which a deeply bound library would see other ones than the program. */
    int mode = modes[below(actor, COUNT_OF(modes))], may_call = is_main && !(mode & RTLD_DEEPBIND);
    void *library = open_library(plug_in, mode);
    ((void (*)(double, int))dlsym(library, "work"))(0, may_call ? below(actor, 3) : 0);
    call_mpi(actor);
    dlclose(library);
    note(actor, "still_loaded", dlopen(plug_in, RTLD_NOW | RTLD_NOLOAD) != NULL);
}

static void pending_error(struct actor *actor)
{
    errno = 0;
    CHECK(dlopen("/no/such/library.so", RTLD_NOW) == NULL);
    int planted = errno = 1 + below(actor, 100);
    call_mpi(actor);
    note(actor, "errno_kept", errno == planted);
    signal(SIGINT, SIG_DFL);
    note(actor, "dlerror", dlerror() != NULL);
    call_mpi(actor);
    note(actor, "dlerror_again", dlerror() != NULL);
}

static void fork_child(struct actor *actor)
{
    note(actor, "child", fork_and_load("libresolv.so.2"));
    note(actor, "more_children", waitpid(-1, NULL, WNOHANG | __WALL) != -1);
}

static void fork_and_exec(struct actor *actor)
{
    int status;
    pid_t child;
    char *words[] = {"/proc/self/exe", NULL};
    if (below(actor, 2))
        CHECK(posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0);
    else if ((child = fork()) == 0)
        _exit(execv(words[0], words));
    CHECK(waitpid(child, &status, 0) == child);
    note(actor, "inherited", status);
}

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += fcntl(descriptor, F_GETFD) != -1;
    return count;
}

static void juggle_descriptors(struct actor *actor)
{
    int before = count_descriptors(), lowest = open("/dev/zero", O_RDONLY), strays = 0;
    char byte;
    for (int round = 0; round < 50; round++) {
        close(lowest);
        if (round % 10 == 0)
            call_mpi(actor);
        strays += open("/dev/zero", O_RDONLY) != lowest || read(lowest, &byte, 1) != 1 || byte != 0;
    }
    close(lowest);
    note(actor, "strays", strays);
    note(actor, "new_descriptors", count_descriptors() - before);
}

static void count_signal(int number)
{
    char here;
    handled += number != SIGALRM;
    int is_on_small = &here > small_stack && &here < small_stack + SMALL_STACK_BYTES;
    on_foreign_stack |= is_main && !is_on_small && !(&here < main_stack && &here > main_stack - (1 << 20));
}

static void set_handler(struct actor *actor)
{
    int numbers[] = {SIGTERM, SIGINT, SIGXCPU, SIGUSR1}, flags[] = {0, SA_RESTART, SA_ONSTACK, SA_RESETHAND, SA_NODEFER};
    int number = numbers[below(actor, COUNT_OF(numbers))], before = handled;
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = flags[below(actor, COUNT_OF(flags))]}, old;
    CHECK(sigaction(number, &action, &old) == 0);
    note(actor, "was_default", old.sa_handler == SIG_DFL);
    call_mpi(actor);
    if (below(actor, 4) == 0)
        raise(number);
    CHECK(sigaction(number, &old, &action) == 0);
    note(actor, "handled", handled - before);
    note(actor, "still_set", action.sa_handler == count_signal);
    note(actor, "flags", action.sa_flags & (SA_RESTART | SA_ONSTACK | SA_RESETHAND | SA_NODEFER | SA_SIGINFO));
}

static void block_signal(struct actor *actor)
{
    sigset_t one, mask, pending;
    sigemptyset(&one);
    sigaddset(&one, below(actor, 2) ? SIGPIPE : SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
    raise(sigismember(&one, SIGPIPE) ? SIGPIPE : SIGXFSZ);
    call_mpi(actor);
    if (is_main)
        MPI_Pcontrol(below(actor, 8) == 0 ? 2 : 1);
    sigpending(&pending);
    note(actor, "pending", !sigisemptyset(&pending) && sigtimedwait(&one, NULL, &(struct timespec){0}) > 0);
    pthread_sigmask(SIG_UNBLOCK, &one, &mask);
    note(actor, "blocked_term", sigismember(&mask, SIGTERM));
}

static void lower_limit(struct actor *actor)
{
    int resource = below(actor, 2) ? RLIMIT_FSIZE : RLIMIT_NOFILE;
    struct rlimit old;
    CHECK(getrlimit(resource, &old) == 0 && setrlimit(resource, &(struct rlimit){below(actor, 4), old.rlim_max}) == 0);
    note(actor, "limited", call_mpi(actor));
    CHECK(setrlimit(resource, &old) == 0);
}

static void surroundings(struct actor *actor)
{
    int rounding = below(actor, 2) ? FE_UPWARD : FE_TONEAREST;
    mode_t mask = umask(0777);
    int home = open(".", O_RDONLY);
    CHECK(chdir("/proc") == 0);
    compute(0.0011);
    fesetround(rounding);
    feclearexcept(FE_ALL_EXCEPT);
    if (is_main)
        sum_alone(1);
    note(actor, "floating_point", fetestexcept(FE_ALL_EXCEPT) | (fegetround() != rounding));
    fesetround(FE_TONEAREST);
    note(actor, "umask", umask(mask));
    CHECK(fchdir(home) == 0 && close(home) == 0);
}

/* The rest are for the main thread only. */

static void run_constructors(struct actor *actor)
{
    void *library = open_library(upper, below(actor, 2) ? RTLD_NOW : RTLD_LAZY);
    note(actor, "constructed", ((int (*)(void))dlsym(library, "size_when_loaded"))());
    dlclose(library);
}

static void *call_with_cancellation_pending(void *sum)
{
    pthread_cancel(pthread_self());
    for (int call = 0; call < 3; call++) {
        compute(0.0004 * call);
        *(int *)sum += sum_alone(1);
    }
    pthread_testcancel();
    return NULL;
}

static void cancel_thread(struct actor *actor)
{
    pthread_t thread;
    void *result;
    int sum = 0;
    CHECK(pthread_create(&thread, NULL, call_with_cancellation_pending, &sum) == 0 && pthread_join(thread, &result) == 0);
    note(actor, "cancelled_after", result == PTHREAD_CANCELED ? sum : -1);
}

static void in_fiber(void)
{
    compute(0.0011);
    fiber_sum = sum_alone(5);
}

static void switch_stacks(struct actor *actor)
{
    size_t bytes = (size_t)6 << (10 + below(actor, 2));
    char *stack = new_stack(bytes);
    run_on_fiber(in_fiber, stack, bytes);
    munmap(stack - getpagesize(), bytes + getpagesize());
    note(actor, "fiber", fiber_sum);
}

static void under_a_timer(struct actor *actor)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM, ._sigev_un._tid = gettid()};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){{0, 50000}, {0, 50000}}, NULL);
    for (int round = 0; round < 4; round++)
        call_mpi(actor);
    timer_delete(timer);
    note(actor, "on_foreign_stack", on_foreign_stack);
}

static int visit_module(struct dl_phdr_info *module, size_t bytes, void *actor)
{
    (void)module, (void)bytes;
    return call_mpi(actor);
}

static void inside_the_loader(struct actor *actor) { note(actor, "in_loader", dl_iterate_phdr(visit_module, actor)); }

static void beside_calls(struct actor *actor);

enum { FOR_ANY_THREAD = 7 };
static void (*const actions[])(struct actor *) = {
    load_and_unload, pending_error, fork_child, fork_and_exec, juggle_descriptors, set_handler, block_signal,
    lower_limit, surroundings, run_constructors, cancel_thread, switch_stacks, under_a_timer, inside_the_loader,
    beside_calls,
};

static void *help(void *helper)
{
    for (int step = 0; step < 3; step++)
        actions[below(helper, FOR_ANY_THREAD)](helper);
    helper_is_done = 1;
    return NULL;
}

/* Another thread acts while this one is in MPI with the other ranks. */
static void beside_calls(struct actor *actor)
{
    struct actor helper = {.random = actor->random + 1};
    pthread_t thread;
    helper_is_done = 0;
    CHECK(pthread_create(&thread, NULL, help, &helper) == 0);
    for (int all_are_done = 0; !all_are_done;)
        MPI_Allreduce(&(int){helper_is_done}, &all_are_done, 1, MPI_INT, MPI_LAND, WORLD);
    pthread_join(thread, NULL);
    strncat(actor->notes, helper.notes, 256);
}

/* As a new program: tells by its status what it has inherited. */
static int describe_inheritance(void)
{
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    return count_descriptors() % 32 | sigismember(&mask, SIGTERM) << 5 | (signal(SIGTERM, SIG_DFL) == SIG_DFL) << 6;
}

int main(int argc, char **argv)
{
    if (argc == 1)
        _exit(describe_inheritance());
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    plug_in = argv[3], upper = argv[4], is_main = 1, main_stack = __builtin_frame_address(0);
    small_stack = new_stack(SMALL_STACK_BYTES);
    CHECK(sigaltstack(&(stack_t){.ss_sp = small_stack, .ss_size = SMALL_STACK_BYTES}, NULL) == 0);
    for (int seed = atoi(argv[1]); seed < atoi(argv[2]); seed++) {
        /* All ranks take the same steps. */
        struct actor actor = {.random = 977ull * (unsigned)seed};
        for (int step = 0; step < STEPS; step++)
            actions[below(&actor, COUNT_OF(actions))](&actor);
        printf("seed %d, rank %d:%s\n", seed, rank_in(WORLD), actor.notes);
        fflush(stdout);
    }
    return MPI_Finalize();
}
