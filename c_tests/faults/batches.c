/* Programs on 2 or more ranks that could put the ranks' batches of sync times out of step. */
#include "check.h"

typedef int allreduce_function(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);

static void check_sums(allreduce_function *allreduce, MPI_Comm comm, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        int sum;
        allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK(sum == round * size_of(comm));
    }
}

static void short_lived(void)
{
    for (int i = 0; i < 5000; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        check_sums(MPI_Allreduce, comm, 2);
        MPI_Comm_free(&comm);
    }
}

static void when_deleted(MPI_Comm comm, MPI_Comm_delete_attr_function *callback, void *value)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, callback, &key, NULL);
    MPI_Comm_set_attr(comm, key, value);
}

static int free_inner(MPI_Comm, int, void *inner, void *)
{
    check_sums(MPI_Allreduce, *(MPI_Comm *)inner, 1);
    return MPI_Comm_free(inner);
}

/* As libraries do that keep a private duplicate in an attribute: ten times over, and once more at MPI_Finalize. */
static void free_in_callback(void)
{
    static MPI_Comm outer, inner;
    for (int i = 0; i < 10; i++) {
        MPI_Comm_dup(WORLD, &outer);
        MPI_Comm_dup(outer, &inner);
        when_deleted(outer, free_inner, &inner);
        check_sums(MPI_Allreduce, inner, 3);
        MPI_Comm_free(&outer);
        CHECK(inner == MPI_COMM_NULL);
    }
    MPI_Comm_dup(WORLD, &inner);
    when_deleted(MPI_COMM_SELF, free_inner, &inner);
}

/* Rank 1 hides 700 calls, so its batches end elsewhere than the others'. */
static void some_hidden(void)
{
    check_sums(rank_in(WORLD) == 1 ? PMPI_Allreduce : MPI_Allreduce, WORLD, 700);
    check_sums(MPI_Allreduce, WORLD, 2500);
}

/* Rank 0 ends no batch at all. */
static void all_hidden(void) { check_sums(rank_in(WORLD) == 0 ? PMPI_Allreduce : MPI_Allreduce, WORLD, 2500); }

static int fail(MPI_Comm, int, void *, void *) { return MPI_ERR_OTHER; }

/* Rank 1's callback fails in MPI_Comm_free. */
static void failing_callback(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (rank_in(WORLD) == 1)
        when_deleted(comm, fail, NULL);
    check_sums(MPI_Allreduce, comm, 5);
    printf("Comm_free: %d\n", error_class(MPI_Comm_free(&comm)));
    MPI_Comm_dup(WORLD, &comm);
    check_sums(MPI_Allreduce, comm, 2000);
}

/* Rank 1's callback fails in MPI_Finalize. */
static void failing_last_callback(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (rank_in(WORLD) == 1)
        when_deleted(MPI_COMM_SELF, fail, NULL);
    check_sums(MPI_Allreduce, WORLD, 5);
}

static int take_long(MPI_Comm, int, void *, void *)
{
    sleep_ms(rank_in(WORLD) == 1 ? 13000 : 0);
    return MPI_SUCCESS;
}

/* Rank 1's callback takes longer than the other ranks wait for it. */
static void slow_last_callback(void)
{
    when_deleted(MPI_COMM_SELF, take_long, NULL);
    check_sums(MPI_Allreduce, WORLD, 5);
}

/* With nothing to exchange, MPICH's MPI_Alltoallv lets rank 0 run on. It gets through all of them before rank 1 has
 * begun, which rank 1 holds by a file and not by a clock. Later, rank 1 is late for five barriers. */
static void far_apart(void)
{
    int rank = rank_in(WORLD), counts[2] = {0}, places[2] = {0}, in = 0, out;
    counts[rank] = 1;
    for (int naps = 0; rank == 1 && remove("rank 0 is through") != 0; naps++) {
        CHECK(naps < 1900);
        sleep_ms(1 + naps / 1000 * 30);
    }
    for (int round = 0; round < 40000; round++)
        MPI_Alltoallv(&in, counts, places, MPI_INT, &out, counts, places, MPI_INT, WORLD);
    if (rank == 0)
        fclose(fopen("rank 0 is through", "w"));
    check_sums(MPI_Allreduce, WORLD, 4000);
    for (int round = 0; round < 5; round++) {
        sleep_ms(20 * rank);
        MPI_Barrier(WORLD);
    }
}

static int copies;

static int count_copy(MPI_Comm, int, void *, void *, void *, int *keep)
{
    copies++;
    *keep = 0;
    return MPI_SUCCESS;
}

static void print_copies(void) { printf("%d copies\n", copies); }

/* Nothing but the program's own duplicate may fire its copy callback. */
static void copy_callback(void)
{
    int key;
    MPI_Comm comm;
    MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_dup(WORLD, &comm);
    check_sums(MPI_Allreduce, WORLD, 2000);
    atexit(print_copies);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(short_lived),      SCENARIO(free_in_callback),      SCENARIO(some_hidden),   SCENARIO(all_hidden),
        SCENARIO(failing_callback), SCENARIO(failing_last_callback), SCENARIO(copy_callback),
        SCENARIO(slow_last_callback), SCENARIO(far_apart),
    };
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
