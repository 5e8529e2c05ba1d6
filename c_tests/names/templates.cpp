// Two kernels that differ only in the lambda that they give to one template, and a reduction inside a std::function.
#include <functional>
#include <map>
#include <mpi.h>
#include <string>
#include <vector>

#include "spin.h"

namespace loops {
template <class Tag, class Body> __attribute__((noinline)) double for_all(double seconds, Body body) {
    double value = 0;
    SPIN(seconds, value = body(value));
    return value;
}
} // namespace loops

namespace {
using Fields = std::map<std::string, std::vector<std::vector<float>>>;

template <class Real, class Store> struct Ocean {
    __attribute__((noinline)) Real advect(double seconds) {
        return 1 + loops::for_all<Store>(seconds, [](double value) { return value / 3 + 1; });
    }

    __attribute__((noinline)) Real diffuse(double seconds) {
        return 1 + loops::for_all<Store>(seconds, [](double value) { return value / 5 + 2; });
    }

    __attribute__((noinline)) Real total(Real own) {
        std::function<Real(Real)> sum = [](Real part) {
            MPI_Allreduce(MPI_IN_PLACE, &part, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            return part;
        };
        return 1 + sum(own);
    }
};
} // namespace

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    Ocean<double, Fields> ocean;
    double sum = 0;
    for (int step = 0; step < 10; step++) {
        sum += ocean.total(ocean.advect(rank == 0 ? 0.03 : 0.001) + ocean.diffuse(0.01));
    }
    MPI_Finalize();
    return sum > 0 ? 0 : 1;
}
