/* `habits SCENARIO [LIBRARY...]`: things that processes do, and that the library must not disturb. */
#include "guest.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

typedef void (*work_function)(double seconds, int calls);

static char **libraries;
static _Atomic int is_done;

static void *call_until_cancelled(void *calls)
{
    pthread_cancel(pthread_self());
    /* The sleep makes the library ask why the thread was off its core. Unlike usleep, it is no cancellation point. */
    for (int call = 0; call < 5; call++) {
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 2000000}, NULL);
        *(int *)calls += sum_alone(1);
    }
    pthread_testcancel();
    return NULL;
}

static void cancel_own_thread(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

static void *be_cancelled_inside_mpi(void *unused)
{
    MPI_Op op;
    int in = 1, out = 2;
    MPI_Op_create(cancel_own_thread, 1, &op);
    MPI_Reduce_local(&in, &out, 1, MPI_INT, op);
    return unused;
}

static void cancel(void)
{
    int calls = 0, cancelled = 0;
    for (int round = 0; round < 10; round++) {
        pthread_t thread;
        void *result;
        CHECK(pthread_create(&thread, NULL, call_until_cancelled, &calls) == 0 && pthread_join(thread, &result) == 0);
        cancelled += result == PTHREAD_CANCELED;
    }
    printf("%d threads were cancelled after %d calls\n", cancelled, calls);
}

/* MPI cannot be used afterwards, so the process ends here. */
static void cancel_inside_mpi(void)
{
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, NULL, be_cancelled_inside_mpi, NULL) == 0 && pthread_join(thread, &result) == 0);
    printf("cancelled: %d\n", result == PTHREAD_CANCELED);
    fflush(stdout);
    _exit(0);
}

static void *keep_calling(void *unused)
{
    while (!is_done)
        sum_alone(1);
    return unused;
}

static void fork_beside_calls(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_calling, NULL) == 0);
    int status = 7 << 8;
    for (int child = 0; child < 100 && status == 7 << 8; child++)
        status = fork_and_load("libresolv.so.2");
    is_done = 1;
    pthread_join(thread, NULL);
    printf("the last child's status was %#x\n", status);
}

static void lowest_descriptor(void)
{
    int lowest = open("/dev/null", O_RDONLY), others = 0;
    for (double end = now() + 0.6; now() < end;) {
        close(lowest);
        int opened = open("/dev/null", O_RDONLY);
        if (opened != lowest) {
            others++;
            close(opened);
        }
    }
    printf("%d opens did not get the lowest descriptor\n", others);
}

/* Makes the ledger grow: every communicator has its own records for each place that calls with it. */
static void use_many_communicators(void)
{
    for (int i = 0; i < 200; i++) {
        MPI_Comm comm;
        int value = 0;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
#define TIMES_4(call) call, call, call, call
        TIMES_4(TIMES_4(MPI_Bcast(&value, 1, MPI_INT, 0, comm)));
        MPI_Comm_free(&comm);
    }
}

/* The job is killed with no descriptor to spare, and the ledger on its node must have it all. */
static void at_descriptor_limit(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}) == 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    use_many_communicators();
    raise(SIGTERM);
}

static void pending_error(void)
{
    const char *(*explain)(void) = dlsym(open_library(libraries[0], RTLD_NOW), "explain_missing_function");
    const char *error = explain();
    puts(error && strstr(error, "no_such_function") ? "the reason is there" : "the reason is gone");
}

static void *work_for_a_while(void *unused)
{
    compute(0.2);
    return unused;
}

/* A filter that comes after the start must not find the library opening a source of samples. */
static void late_filter(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sleep_ms(300);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work_for_a_while, NULL) == 0 && pthread_join(thread, NULL) == 0);
    /* After two seconds, samples become rarer. */
    sleep_ms(1900);
    sum_alone(1);
}

/* The second library takes the place of the first. Only the first computes, and they make 3 and 5 calls. */
static void same_address(void)
{
    void *first = open_library(libraries[0], RTLD_NOW);
    work_function busy = dlsym(first, "busy");
    busy(0, 3);
    busy(0.15, 0);
    dlclose(first);
    work_function idle = dlsym(open_library(libraries[1], RTLD_NOW), "idle");
    idle(0, 5);
    printf("same address: %d\n", busy == idle);
}

/* Opens copies of a library between calls, as a program with a JIT compiler does, and prints its time on a core. */
static void many_libraries(void)
{
    int original = open(libraries[0], O_RDONLY);
    work_function first = dlsym(open_library(libraries[0], RTLD_NOW), "work");
    double spent = 0;
    for (int copy = 0; copy < 600; copy++) {
        char path[64];
        snprintf(path, sizeof path, "./libcopy%d.so", copy);
        int file = open(path, O_WRONLY | O_CREAT, 0700);
        CHECK(sendfile(file, original, &(off_t){0}, 1 << 20) > 0 && close(file) == 0);
        spent -= seconds_on(CLOCK_THREAD_CPUTIME_ID);
        ((work_function)dlsym(open_library(path, RTLD_NOW), "work"))(0, 1);
        first(0, 1);
        spent += seconds_on(CLOCK_THREAD_CPUTIME_ID);
        unlink(path);
    }
    fprintf(stderr, "seconds %f\n", spent);
}

static double raised;

static void checkpoint(int number)
{
    fprintf(stderr, "delay %f\n", now() - raised);
    _exit(number);
}

static void handle_termination(void)
{
    signal(SIGTERM, checkpoint);
    sum_alone(1);
    raised = now();
    raise(SIGTERM);
}

/* Much of what makes the library work, between two marks in a trace of system calls. */
static void marked(void)
{
    int sum, one = 1;
    pthread_t thread;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(symlink(libraries[0], "librelative.so") == 0 || errno == EEXIST);
    work_function work = dlsym(open_library("./librelative.so", RTLD_NOW), "work");
    access("begin of the trace", F_OK);
    use_many_communicators();
    for (int call = 0; call < 2000; call++)
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(pthread_create(&thread, NULL, keep_calling, NULL) == 0);
    sleep_ms(5);
    is_done = 1;
    pthread_join(thread, NULL);
    work(0.05, 2);
    MPI_Pcontrol(0), MPI_Pcontrol(1), MPI_Pcontrol(2);
    sleep_ms(300);
    sum_alone(1);
    access("end of the trace", F_OK);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(cancel), SCENARIO(cancel_inside_mpi), SCENARIO(fork_beside_calls), SCENARIO(lowest_descriptor),
        SCENARIO(at_descriptor_limit), SCENARIO(pending_error), SCENARIO(late_filter), SCENARIO(same_address),
        SCENARIO(many_libraries), SCENARIO(handle_termination), SCENARIO(marked),
    };
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    libraries = argv + 2;
    for (int i = 0; i < COUNT_OF(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return MPI_Finalize();
        }
    }
    refuse("%s: the first argument must name a scenario", argv[0]);
}
