/* count_signals [apart]: stands in for a launcher. It prints the number of each signal that it gets, and ends at
 * SIGUSR2. With `apart`, it first makes a process group of its own. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    (void)argv;
    sigset_t all;
    sigfillset(&all);
    if (sigprocmask(SIG_BLOCK, &all, NULL) != 0 || (argc > 1 && setpgid(0, 0) != 0))
        return 1;
    setlinebuf(stdout);
    puts("ready");
    for (int number; sigwait(&all, &number) == 0 && number != SIGUSR2;)
        printf("got %d\n", number);
    return 0;
}
