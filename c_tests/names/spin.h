// Repeats a statement, inside the function that uses this, until the thread has had so many seconds on a core.
#include <time.h>

static inline double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

#define SPIN(seconds, statement)                                                                                       \
    for (double end = thread_seconds() + (seconds); thread_seconds() < end;) {                                         \
        for (int turn = 0; turn < 50000; turn++) {                                                                     \
            statement;                                                                                                 \
        }                                                                                                              \
    }
