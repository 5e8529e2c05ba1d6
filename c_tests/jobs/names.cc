// One call from a member of a class template.
#include <mpi.h>

namespace grid {
template <typename Item> struct Halo {
    void swap(int) { MPI_Barrier(MPI_COMM_WORLD); } // @call
};
} // namespace grid

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    grid::Halo<double>().swap(argc);
    return MPI_Finalize();
}
