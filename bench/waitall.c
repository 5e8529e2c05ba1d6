/* What a profiler adds to MPI_Waitall for each request, from 10 requests to 100,000.
 *
 * Half of the requests are receives, and all are complete when the call begins. Output, one size a line: requests,
 * bare ns per request, added ns per request.
 */
#include <mpi.h>
#include <stdio.h>

#include "timing.h"

enum { MOST = 100000, ROUNDS = 21 };

static MPI_Request requests[MOST];
static MPI_Status statuses[MOST];
static int in[MOST], out;

#define ROUND(P)                                                                    \
    static double P##_round(int count) {                                            \
        double spent = 0;                                                           \
        for (int done = 0; done < MOST; done += count) {                            \
            for (int i = 0; i < count; i += 2) {                                    \
                P##_Irecv(&in[i], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);   \
                P##_Isend(&out, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i + 1]); \
            }                                                                       \
            double start = now_ns();                                                \
            P##_Waitall(count, requests, statuses);                                 \
            spent += now_ns() - start;                                              \
        }                                                                           \
        return spent / MOST;                                                        \
    }
ROUND(MPI)
ROUND(PMPI)

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int count = 10; count <= MOST; count *= 10) {
        double bare[ROUNDS], added[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            bare[round] = PMPI_round(count);
            added[round] = MPI_round(count) - bare[round];
        }
        printf("%d %.1f %.1f\n", count, median(bare, ROUNDS), median(added, ROUNDS));
    }
    MPI_Finalize();
    return 0;
}
