/* locale NAME: selects a locale, and prints a number in it before, during and after its use of MPI. */
#include "check.h"
#include <locale.h>

static void print_number(void) { printf("%.1f in %s\n", 1.5, setlocale(LC_ALL, NULL)); }

int main(int argc, char **argv)
{
    CHECK(argc == 2 && setlocale(LC_ALL, argv[1]) != NULL);
    print_number();
    MPI_Init(&argc, &argv);
    int data[300] = {0};
    MPI_Allreduce(MPI_IN_PLACE, data, COUNT_OF(data), MPI_INT, MPI_SUM, WORLD);
    print_number();
    MPI_Finalize();
    print_number();
    return 0;
}
