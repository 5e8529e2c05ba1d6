/* Programs of one rank that look at, and build on, what their signals do. */
#define _GNU_SOURCE
#include "check.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static struct sigaction replaced;

static void say(const char *line) { CHECK(write(STDOUT_FILENO, line, strlen(line)) > 0); }

static void checkpoint(int number, siginfo_t *info, void *context)
{
    say("checkpoint\n");
    if (replaced.sa_handler == SIG_DFL) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (replaced.sa_flags & SA_SIGINFO) {
        replaced.sa_sigaction(number, info, context);
    } else {
        replaced.sa_handler(number);
    }
}

static void terminate(void)
{
    MPI_Barrier(WORLD);
    raise(SIGTERM);
    say("still running\n");
}

static const struct sigaction CHECKPOINT = {.sa_sigaction = checkpoint, .sa_flags = SA_SIGINFO};

static void chain(void)
{
    sigaction(SIGTERM, &CHECKPOINT, &replaced);
    terminate();
}

static void only_over_default(void)
{
    sigaction(SIGTERM, NULL, &replaced);
    if (replaced.sa_handler == SIG_DFL)
        sigaction(SIGTERM, &CHECKPOINT, NULL);
    terminate();
}

static void note(int number) { say(number == SIGTERM ? "handled\n" : "another signal\n"); }

static void show(const char *moment)
{
    struct sigaction now;
    sigaction(SIGTERM, NULL, &now);
    const char *handler = now.sa_handler == SIG_DFL ? "default" : now.sa_handler == SIG_IGN ? "ignored" : "another";
    int flags = now.sa_flags & (SA_SIGINFO | SA_RESTART | SA_RESETHAND | SA_NODEFER);
    printf("%s: %s, flags %#x\n", moment, now.sa_handler == note ? "note" : handler, flags);
    fflush(stdout);
}

static void every_change(void)
{
    show("at first");
    CHECK(signal(SIGTERM, note) == SIG_DFL);
    show("with a handler");
    /* A child that shares our memory resets its own signals, as Python's subprocess module does. */
    pid_t child = vfork();
    if (child == 0)
        _exit(signal(SIGTERM, SIG_DFL) != note);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    raise(SIGTERM);
    CHECK(signal(SIGTERM, SIG_IGN) == note);
    raise(SIGTERM);
    show("ignored");
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESETHAND}, NULL);
    raise(SIGTERM);
    show("after one shot");
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {SCENARIO(chain), SCENARIO(only_over_default), SCENARIO(every_change)};
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
