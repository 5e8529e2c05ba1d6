/* Three callers of one site, with known shares of its time and of the work before it.
 *
 *     shares PERIOD_US SECONDS
 *
 * Each round of the loop takes PERIOD_US, half of it inside MPI_Reduce_local, whose operation spins. The program times
 * every piece itself, and prints each caller's seconds in MPI and before it. Build with -O2 -rdynamic. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noipa))

static MPI_Op spinning;
static double spin_s, mpi_s[3], work_s[3], left;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void spin(double seconds)
{
    for (double end = now() + seconds; now() < end;) {}
}

static void operation(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    spin(spin_s);
}

FRAME void layer(int caller, double before_s, double inside_s)
{
    int in = 0, out = 0;
    spin(before_s);
    spin_s = inside_s;
    double entered = now();
    MPI_Reduce_local(&in, &out, 1, MPI_INT, spinning);
    work_s[caller] += entered - left;
    left = now();
    mpi_s[caller] += left - entered;
}

#define CALLER(name, index, work_share, mpi_share)                      \
    FRAME void name(double half_s)                                      \
    {                                                                   \
        layer(index, (work_share) * half_s, (mpi_share) * half_s);      \
        __asm__ volatile("");                                           \
    }

CALLER(first, 0, 0.5, 0.1)
CALLER(second, 1, 0.2, 0.3)
CALLER(third, 2, 0.3, 0.6)

int main(int argc, char **argv)
{
    double half_s = atof(argv[1]) / 2e6, seconds = atof(argv[2]);
    MPI_Init(&argc, &argv);
    left = now();
    MPI_Op_create(operation, 1, &spinning);
    for (double end = left + seconds; left < end;) {
        first(half_s);
        second(half_s);
        third(half_s);
    }
    const char *names[] = {"first", "second", "third"};
    for (int caller = 0; caller < 3; caller++)
        printf("%s %.6f %.6f\n", names[caller], mpi_s[caller], work_s[caller]);
    MPI_Op_free(&spinning);
    MPI_Finalize();
    return 0;
}
