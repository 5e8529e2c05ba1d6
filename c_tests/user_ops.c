/* User-defined operations must be given the program's own datatype handle, and give right results.
 *
 * Each of Reduce, Allreduce, Scan and Reduce_local is called four times on 16 ints: as MPI_INT and as a derived type,
 * with an operation that commutes and with one that does not. */
#include "check.h"

enum { INTS = 16 };

static MPI_Datatype expected_type;
static int ints_per_item, invocations;

static int add(int left, int right) { return left + right; }

static int append_digits(int left, int right)
{
    for (int rest = right; rest > 0; rest /= 10)
        left *= 10;
    return left + right;
}

static void combine(int (*operation)(int, int), const int *in, int *inout, int items, MPI_Datatype type)
{
    CHECK(type == expected_type);
    for (int i = 0; i < items * ints_per_item; i++)
        inout[i] = operation(in[i], inout[i]);
    invocations++;
}

static void add_all(void *in, void *inout, int *items, MPI_Datatype *type)
{
    combine(add, in, inout, *items, *type);
    /* A call inside another MPI call, which a profile leaves out. */
    int packed[INTS], position = 0;
    MPI_Pack(in, *items, *type, packed, sizeof packed, &position, MPI_COMM_SELF);
}

static void append_all(void *in, void *inout, int *items, MPI_Datatype *type)
{
    combine(append_digits, in, inout, *items, *type);
}

static int input_at(int rank, int i) { return (rank + i) % 9 + 1; }

static void check_fold(int (*operation)(int, int), const int *result, int last_rank)
{
    for (int i = 0; i < INTS; i++) {
        int expected = input_at(0, i);
        for (int rank = 1; rank <= last_rank; rank++)
            expected = operation(expected, input_at(rank, i));
        CHECK(result[i] == expected);
    }
}

static void reduce_every_way(MPI_Datatype type, int ints, int commutes)
{
    int (*operation)(int, int) = commutes ? add : append_digits;
    int rank = rank_in(WORLD), last = size_of(WORLD) - 1, items = INTS / ints, in[INTS], out[INTS];
    MPI_Op op;
    MPI_Op_create(commutes ? add_all : append_all, commutes, &op);
    expected_type = type;
    ints_per_item = ints;
    for (int i = 0; i < INTS; i++)
        in[i] = input_at(rank, i);

    MPI_Reduce(in, out, items, type, op, last, WORLD);
    if (rank == last)
        check_fold(operation, out, last);
    MPI_Allreduce(in, out, items, type, op, WORLD);
    check_fold(operation, out, last);
    MPI_Scan(in, out, items, type, op, WORLD);
    check_fold(operation, out, rank);

    for (int i = 0; i < INTS; i++) {
        in[i] = input_at(0, i);
        out[i] = input_at(1, i);
    }
    MPI_Reduce_local(in, out, items, type, op);
    check_fold(operation, out, 1);
    MPI_Op_free(&op);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (size_of(WORLD) > 9)
        refuse("user_ops takes up to 9 ranks, a digit each");
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    for (int commutes = 0; commutes <= 1; commutes++) {
        reduce_every_way(MPI_INT, 1, commutes);
        reduce_every_way(pair, 2, commutes);
    }
    MPI_Type_free(&pair);
    printf("rank %d: %d invocations\n", rank_in(WORLD), invocations);
    MPI_Finalize();
    return 0;
}
