/* collective_io REPRESENTATION: ranks write 1,000 interleaved ints each to one file, three times, and read them back.
 * Each prints the seconds that it spent writing to stderr. */
#include "check.h"

enum { ITEMS = 1000, ROUNDS = 3 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2);
    int rank = rank_in(WORLD), out[ITEMS], in[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        out[i] = rank * ITEMS + i;
    MPI_Datatype strided;
    MPI_Type_create_resized(MPI_INT, 0, size_of(WORLD) * sizeof(int), &strided);
    MPI_Type_commit(&strided);

    MPI_File file;
    CHECK(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    CHECK(MPI_File_set_view(file, rank * sizeof(int), MPI_INT, strided, argv[1], MPI_INFO_NULL) == MPI_SUCCESS);
    double start = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++)
        CHECK(MPI_File_write_all(file, out, ITEMS, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    fprintf(stderr, "writing %.9f\n", MPI_Wtime() - start);
    CHECK(MPI_File_read_at_all(file, 0, in, ITEMS, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(memcmp(in, out, sizeof in) == 0);
    MPI_File_close(&file);

    MPI_Type_free(&strided);
    MPI_Finalize();
    return 0;
}
