/* spawn [WORD...]: two ranks start two more, with the words before the program's name. Each parent sends 10 ints to a
 * child and gets 20 back; each world has a ring of its own; then all four reduce on a merged communicator, often enough
 * to fill a batch of sync times. */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm other_world, merged;
    MPI_Comm_get_parent(&other_world);
    int child = other_world != MPI_COMM_NULL, rank = rank_in(WORLD), data[20] = {0};
    if (child) {
        MPI_Recv(data, 20, MPI_INT, rank, 0, other_world, MPI_STATUS_IGNORE);
        MPI_Send(data, 20, MPI_INT, rank, 0, other_world);
    } else {
        char **command = allocate(argc, sizeof *command);
        for (int i = 0; i < argc; i++)
            command[i] = argv[(i + 1) % argc];
        MPI_Comm_spawn(command[0], command + 1, 2, MPI_INFO_NULL, 0, WORLD, &other_world, MPI_ERRCODES_IGNORE);
        free(command);
        MPI_Send(data, 10, MPI_INT, rank, 0, other_world);
        MPI_Recv(data, 20, MPI_INT, rank, 0, other_world, MPI_STATUS_IGNORE);
    }
    MPI_Sendrecv_replace(data, 1 + child, MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);

    MPI_Intercomm_merge(other_world, child, &merged);
    for (int round = 0; round < 2000; round++) {
        int sum;
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, merged);
        CHECK(sum == 4 * round);
    }
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&other_world);
    printf("%s %d passed\n", child ? "child" : "parent", rank);
    MPI_Finalize();
    return 0;
}
