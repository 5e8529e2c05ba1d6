/* ring [ROUNDS]: each rank sends 100 ints to the next one, and then all sum what they got. */
#include "check.h"

enum { ITEMS = 100 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    int rounds = number_argument(argc, argv, 1, 1);

    for (int round = 0; round < rounds; round++) {
        int out[ITEMS] = {rank}, in[ITEMS], sum;
        MPI_Sendrecv(out, ITEMS, MPI_INT, next, 0, in, ITEMS, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(in, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK(in[0] == previous && sum == size * (size - 1) / 2);
    }
    if (rank == 0)
        printf("%d rounds on %d ranks\n", rounds, size);
    MPI_Finalize();
    return 0;
}
