/* A wrapper that only counts and times: the least that any profiler of every call can cost. */
#include <mpi.h>

#include "timing.h"

#define WRAP(name, parameters, arguments)  \
    uint64_t name##_calls, name##_ticks;   \
    int MPI_##name parameters {            \
        uint64_t start = ticks();          \
        int code = PMPI_##name arguments;  \
        name##_ticks += ticks() - start;   \
        name##_calls++;                    \
        return code;                       \
    }

WRAP(Iprobe, (int s, int t, MPI_Comm c, int *f, MPI_Status *st), (s, t, c, f, st))
WRAP(Testany, (int n, MPI_Request r[], int *i, int *f, MPI_Status *st), (n, r, i, f, st))
WRAP(Wait, (MPI_Request * r, MPI_Status *st), (r, st))
WRAP(Send, (const void *b, int n, MPI_Datatype d, int p, int t, MPI_Comm c), (b, n, d, p, t, c))
WRAP(Recv, (void *b, int n, MPI_Datatype d, int p, int t, MPI_Comm c, MPI_Status *st), (b, n, d, p, t, c, st))
WRAP(Irecv, (void *b, int n, MPI_Datatype d, int p, int t, MPI_Comm c, MPI_Request *r), (b, n, d, p, t, c, r))
WRAP(Allreduce, (const void *s, void *r, int n, MPI_Datatype d, MPI_Op o, MPI_Comm c), (s, r, n, d, o, c))
