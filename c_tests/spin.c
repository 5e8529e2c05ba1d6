/* Rank 0 polls for a message that rank 1 sends after 200 ms, and prints its polls and the seconds that they took.
 *
 *   spin idle|working|large|probing
 *
 * It does nothing else, or works for 20 microseconds after every 50 polls, or waits for 1 MiB, or probes
 * twice after each poll. */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2);
    int works = strcmp(argv[1], "working") == 0, bytes = strcmp(argv[1], "large") == 0 ? 1 << 20 : 8;
    int probes = strcmp(argv[1], "probing") == 0 ? 2 : 0, found;
    char *message = allocate(bytes, 1);
    MPI_Barrier(WORLD);
    if (rank_in(WORLD) == 1) {
        sleep_ms(200);
        MPI_Send(message, bytes, MPI_BYTE, 0, 0, WORLD);
    } else {
        MPI_Request request;
        long polls = 0;
        double start = MPI_Wtime(), worked = 0;
        MPI_Irecv(message, bytes, MPI_BYTE, 1, 0, WORLD, &request);
        for (int flag = 0; !flag;) {
            MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
            for (int source = 0; source < probes; source++)
                MPI_Iprobe(source, 1, WORLD, &found, MPI_STATUS_IGNORE);
            if (++polls % 50 == 0 && works) {
                double from = MPI_Wtime(), now;
                while ((now = MPI_Wtime()) < from + 20e-6)
                    continue;
                worked += now - from;
            }
        }
        fprintf(stderr, "polls %ld\nloop %f\nworked %f\n", polls, MPI_Wtime() - start, worked);
    }
    return MPI_Finalize();
}
