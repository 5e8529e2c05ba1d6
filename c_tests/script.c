/* An MPI program written on its command line, for tests whose point is a setting or an order of calls:
 *
 *     script repeat 5 [ on 1 sleep 20 barrier ] pcontrol 0 on 0 send 1 400 on 1 recv 0
 *
 * `on RANK STEP`, `repeat TIMES STEP` and `[ STEP... ]` combine the steps in the table below. MPI_Init comes first
 * unless the script says `init`. Words after `--` are ignored. */
#define _GNU_SOURCE
#include "check.h"
#include <fpmpi.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char buffer[1 << 20];
static MPI_Request request;

static int number(const char *word) { return (int)strtol(word, NULL, 0); }

static void do_init(char **) { MPI_Init(NULL, NULL); }
static void do_barrier(char **) { MPI_Barrier(WORLD); }
static void do_bcast(char **with) { MPI_Bcast(buffer, number(with[1]), MPI_BYTE, number(with[0]), WORLD); }
static void do_send(char **with) { MPI_Send(buffer, number(with[1]), MPI_BYTE, number(with[0]), 0, WORLD); }
static void do_irecv(char **with) { MPI_Irecv(buffer, sizeof buffer, MPI_BYTE, number(with[0]), 0, WORLD, &request); }
static void do_wait(char **) { MPI_Wait(&request, MPI_STATUS_IGNORE); }
static void do_pcontrol(char **with) { MPI_Pcontrol(number(with[0])); }
static void do_pcontrol_int(char **with) { MPI_Pcontrol(number(with[0]), number(with[1])); }
static void do_pcontrol_phase(char **with) { MPI_Pcontrol(FPMPI_PROF_END_PHASE, with[0]); }
static void do_phase(char **with) { fpmpi_EndPhase(with[0]); }
static void do_begin(char **with) { fpmpi_region_begin(with[0]); }
static void do_end(char **) { fpmpi_region_end(); }
static void do_sleep(char **with) { sleep_ms(number(with[0])); }
static void do_chdir(char **with) { CHECK(chdir(with[0]) == 0); }
static void do_system(char **with) { CHECK(system(with[0]) == 0); }
static void do_pid(char **) { printf("%d\n", (int)getpid()); }

static void do_recv(char **with)
{
    MPI_Recv(buffer, sizeof buffer, MPI_BYTE, number(with[0]), 0, WORLD, MPI_STATUS_IGNORE);
}

static void do_say(char **with)
{
    printf("%s\n", with[0]);
    fflush(stdout);
}

static void do_await_file(char **with)
{
    while (access(with[0], F_OK) != 0)
        sleep_ms(2);
}

static void do_allreduce(char **)
{
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size_of(WORLD));
}

static void do_scan(char **)
{
    int one = 1, sum;
    MPI_Scan(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == rank_in(WORLD) + 1);
}

/* Ranks 0 and 1 exchange an int; the others have nothing to send or receive, and so need not wait. */
static void do_sparse_alltoallv(char **)
{
    int rank = rank_in(WORLD), *counts = allocate(size_of(WORLD), sizeof *counts), in;
    int *starts = allocate(size_of(WORLD), sizeof *starts);
    if (rank < 2)
        counts[1 - rank] = 1;
    MPI_Alltoallv(&rank, counts, starts, MPI_INT, &in, counts, starts, MPI_INT, WORLD);
    free(counts);
    free(starts);
}

static void do_empty_allreduce(char **) { MPI_Allreduce(buffer, buffer + 8, 0, MPI_INT, MPI_SUM, WORLD); }

static void do_poll(char **)
{
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

/* The child leaves through exit, and so runs whatever handlers it inherited. */
static void do_fork(char **)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        fpmpi_region_begin("child");
        MPI_Pcontrol(2);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void do_limit_files(char **with)
{
    struct rlimit bytes = {number(with[0]), number(with[0])};
    CHECK(setrlimit(RLIMIT_FSIZE, &bytes) == 0);
}

/* Makes permissions bind root too. */
static void do_drop_capabilities(char **)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {0};
    CHECK(syscall(SYS_capset, &header, none) == 0);
}

#define STEP(name, arguments) {#name, arguments, do_##name}

static const struct {
    const char *name;
    int arguments;
    void (*run)(char **with);
} steps[] = {
    STEP(init, 0),
    STEP(barrier, 0),
    STEP(allreduce, 0),
    STEP(empty_allreduce, 0),
    STEP(sparse_alltoallv, 0),
    STEP(scan, 0),
    STEP(bcast, 2), /* root, bytes */
    STEP(send, 2),  /* destination, bytes */
    STEP(recv, 1),  /* source */
    STEP(irecv, 1), /* source */
    STEP(wait, 0),
    STEP(poll, 0),
    STEP(pcontrol, 1),       /* level */
    STEP(pcontrol_int, 2),   /* level, the int that follows */
    STEP(pcontrol_phase, 1), /* name */
    STEP(phase, 1),          /* name */
    STEP(begin, 1),          /* name */
    STEP(end, 0),
    STEP(sleep, 1),      /* milliseconds */
    STEP(say, 1),        /* text */
    STEP(await_file, 1), /* path */
    STEP(pid, 0),
    STEP(chdir, 1),  /* path */
    STEP(system, 1), /* command */
    STEP(fork, 0),
    STEP(limit_files, 1), /* bytes */
    STEP(drop_capabilities, 0),
};

static int is(char **word, const char *text) { return *word != NULL && strcmp(*word, text) == 0; }

/* Takes the step at `word`, or only passes over it, and gives the word after it. */
static char **take(char **word, int active)
{
    CHECK(*word != NULL);
    if (is(word, "[")) {
        for (word++; !is(word, "]");)
            word = take(word, active);
        return word + 1;
    }
    if (is(word, "on"))
        return take(word + 2, active && rank_in(WORLD) == number(word[1]));
    if (is(word, "repeat")) {
        for (int left = active ? number(word[1]) : 0; left > 0; left--)
            take(word + 2, 1);
        return take(word + 2, 0);
    }
    for (int i = 0; i < COUNT_OF(steps); i++) {
        if (is(word, steps[i].name)) {
            for (int argument = 1; argument <= steps[i].arguments; argument++)
                CHECK(word[argument] != NULL);
            if (active)
                steps[i].run(word + 1);
            return word + 1 + steps[i].arguments;
        }
    }
    fprintf(stderr, "script: no step is named '%s'\n", *word);
    exit(2);
}

int main(int argc, char **argv)
{
    char **word = argv + 1;
    while (*word != NULL && !is(word, "init"))
        word++;
    if (*word == NULL)
        MPI_Init(&argc, &argv);
    for (word = argv + 1; *word != NULL && !is(word, "--");)
        word = take(word, 1);
    MPI_Finalize();
    return 0;
}
