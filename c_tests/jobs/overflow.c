/* Writes past the end of an allocation, for a sanitizer to find. */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    volatile char *bytes = malloc(8);
    bytes[7 + argc] = 1;
    return MPI_Finalize();
}
