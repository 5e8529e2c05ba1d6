/* The C half of operations.F90. */
#include <mpi.h>
#include <stdlib.h>

static MPI_Datatype pair;

static int integers_in(int count, MPI_Datatype datatype) {
    if (datatype != MPI_INTEGER && datatype != pair)
        abort();
    return datatype == pair ? 2 * count : count;
}

static void add(void *from, void *to, int *count, MPI_Datatype *datatype) {
    int *left = from, *right = to;
    for (int i = 0; i < integers_in(*count, *datatype); i++)
        right[i] += left[i];
}

static void append(void *from, void *to, int *count, MPI_Datatype *datatype) {
    int *left = from, *right = to;
    for (int i = 0; i < integers_in(*count, *datatype); i++)
        right[i] += left[i] * (right[i] > 9 ? 100 : 10);
}

MPI_Fint c_operation(int commutative, MPI_Fint fortran_pair) {
    MPI_Op op;
    pair = MPI_Type_f2c(fortran_pair);
    MPI_Op_create(commutative ? add : append, commutative, &op);
    return MPI_Op_c2f(op);
}

void c_reductions(MPI_Fint fortran_op, MPI_Fint fortran_type, int count, int results[4][6]) {
    MPI_Op op = MPI_Op_f2c(fortran_op);
    MPI_Datatype type = MPI_Type_f2c(fortran_type);
    int rank, own[6];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 6; i++)
        own[i] = rank + 1;
    MPI_Reduce(own, results[0], count, type, op, 1, MPI_COMM_WORLD);
    MPI_Allreduce(own, results[1], count, type, op, MPI_COMM_WORLD);
    MPI_Scan(own, results[2], count, type, op, MPI_COMM_WORLD);
    MPI_Reduce_local(own, results[3], count, type, op);
}
