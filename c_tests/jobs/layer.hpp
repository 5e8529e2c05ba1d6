// A wrapper layer, behind which all of a program's receives are one call site.
#include <mpi.h>

namespace layer {

template <typename T> [[gnu::noinline]] T read_bytes(int from) {
    T value{};
    MPI_Recv(&value, sizeof value, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // @site
    return value;
}

template <typename T, int LAYERS = 5> T read(int from) {
    if constexpr (LAYERS == 0)
        return read_bytes<T>(from);
    else
        return read<T, LAYERS - 1>(from) + 1;
}

} // namespace layer
