/* Sums a force over all pairs of particles, step after step. The walk in docs/first-profile.md finds its fault. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>

enum { PARTICLES = 4000, STEPS = 100 };

static double position[PARTICLES];

static int is_mine(int particle, int rank, int ranks)
{
    return particle * ranks / PARTICLES == rank;
}

__attribute__((noinline)) static double pair_energy(int rank, int ranks)
{
    double energy = 0;
    for (int i = 0; i < PARTICLES; i++)
        for (int j = 0; is_mine(i, rank, ranks) && j < i; j++)
            energy += 1 / sqrt(position[i] - position[j]);
    return energy;
}

int main(int argc, char **argv)
{
    int rank, ranks;
    double total = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int step = 1; step <= STEPS; step++) {
        for (int i = 0; i < PARTICLES; i++)
            position[i] = (double)i * step;
        double energy = pair_energy(rank, ranks);
        MPI_Allreduce(&energy, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("energy %.3f\n", total);
    return MPI_Finalize();
}
