/* What the test programs share. None of it makes a call that fpmpi counts. */
#ifndef CHECK_H
#define CHECK_H

#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* MPICH's MPI_STATUSES_IGNORE is the address 1, which GCC takes for an array that is too short. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Ends the process, and so the job, unless the condition holds. */
#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "%s:%d: check failed: %s\n", __FILE__, __LINE__, #condition); \
            _Exit(1);                                                                     \
        }                                                                                 \
    } while (0)

static inline int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static inline int error_class(int code)
{
    int found;
    MPI_Error_class(code, &found);
    return found;
}

/* Every rank calls this on bad input; one says why. */
__attribute__((noreturn, format(printf, 1, 2))) static inline void refuse(const char *format, ...)
{
    if (rank_in(WORLD) == 0) {
        va_list arguments;
        va_start(arguments, format);
        vfprintf(stderr, format, arguments);
        va_end(arguments);
        fputc('\n', stderr);
    }
    MPI_Finalize();
    exit(2);
}

/* The positive number in argv[index], if there is such an argument. */
static inline int number_argument(int argc, char **argv, int index, int otherwise)
{
    if (index >= argc)
        return otherwise;
    char *end;
    long number = strtol(argv[index], &end, 10);
    if (*end != '\0' || number < 1 || number > 1000000)
        refuse("'%s' is not a number from 1 to 1000000", argv[index]);
    return (int)number;
}

static inline void sleep_ms(long ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

/* Zeroed memory; never null, even for no items. */
static inline void *allocate(size_t items, size_t item_bytes)
{
    void *memory = calloc(items + 1, item_bytes);
    CHECK(memory != NULL);
    return memory;
}

/* One of several things that a program can do. */
struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(function) {#function, function}

/* The whole of main, for a program whose first argument names a scenario. */
static inline int run_scenario(int argc, char **argv, const struct scenario *scenarios, int count)
{
    MPI_Init(&argc, &argv);
    for (int i = 0; i < count; i++) {
        if (argc > 1 && strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            printf("rank %d passed\n", rank_in(WORLD));
            MPI_Finalize();
            return 0;
        }
    }
    refuse("%s: the first argument must name a scenario", argv[0]);
}

#endif
