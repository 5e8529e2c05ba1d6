/* Programs with one fault of performance each. A comment marks the line that the finding must name.
 *
 * Work is sleep, so a rank takes as long on a loaded machine as on an idle one. Faults that cost
 * processor time go on for a fixed time, not for a fixed count. */
#include "check.h"

enum { STEPS = 5, BUSY_MS = 500 };

static void sum_after(long work_ms)
{
    double value = 1, sum;
    sleep_ms(work_ms);
    MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD); /* line: sum */
    CHECK(sum == size_of(WORLD));
}

static void balanced(void)
{
    for (int step = 0; step < 3; step++)
        sum_after(400);
}

static void load_imbalance(void)
{
    for (int step = 0; step < STEPS; step++)
        sum_after(40 * (rank_in(WORLD) + 1));
}

static void taking_turns(void)
{
    for (int step = 0; step < size_of(WORLD); step++)
        sum_after(rank_in(WORLD) == step ? 200 : 20);
}

static void slow_rank(void)
{
    for (int step = 0; step < STEPS; step++)
        sum_after(rank_in(WORLD) == 2 ? 160 : 50);
}

/* Ranks 2 and 3 are to run on a node of their own. */
static void slow_node(void)
{
    for (int step = 0; step < STEPS; step++)
        sum_after(rank_in(WORLD) >= 2 ? 180 : 50);
}

static void late_sender(void)
{
    for (int step = 0; step < STEPS; step++) {
        int got;
        sleep_ms(rank_in(WORLD) == 1 ? 160 : 50);
        if (rank_in(WORLD) == 1)
            MPI_Send(&step, 1, MPI_INT, 0, 0, WORLD);
        else
            MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE); /* line: receive */
    }
}

static void serial_root(void)
{
    for (int step = 0; step < STEPS; step++) {
        int input = step;
        if (rank_in(WORLD) == 1)
            sleep_ms(110);
        MPI_Bcast(&input, 1, MPI_INT, 1, WORLD); /* line: broadcast */
        sum_after(40);
    }
}

static void heavy_polling(void)
{
    int value = 0, arrived = 0;
    if (rank_in(WORLD) == 0) {
        sleep_ms(BUSY_MS);
        for (int to = 1; to < size_of(WORLD); to++)
            MPI_Send(&value, 1, MPI_INT, to, 0, WORLD);
        return;
    }
    while (!arrived)
        MPI_Iprobe(0, 0, WORLD, &arrived, MPI_STATUS_IGNORE); /* line: poll */
    MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Whether to go on, by rank 0's clock. */
static int within_busy_time(double began)
{
    int go_on = MPI_Wtime() - began < BUSY_MS / 1e3;
    MPI_Bcast(&go_on, 1, MPI_INT, 0, WORLD);
    return go_on;
}

static void tiny_messages(void)
{
    int rank = rank_in(WORLD);
    for (double began = MPI_Wtime(); within_busy_time(began);) {
        for (int item = 0, got; item < 2000; item++) {
            if (rank == 1)
                MPI_Send(&item, 1, MPI_INT, 0, 0, WORLD); /* line: tiny */
            else
                MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static void many_communicators(void)
{
    for (double began = MPI_Wtime(); within_busy_time(began);) {
        for (int made = 0; made < 200; made++) {
            MPI_Comm copy;
            MPI_Comm_dup(WORLD, &copy); /* line: dup */
            MPI_Comm_free(&copy);
        }
    }
}

static void file_io(void)
{
    enum { BLOCK = 1 << 20 };
    if (rank_in(WORLD) == 1) {
        char *block = allocate(BLOCK, 1);
        MPI_File file;
        int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
        CHECK(MPI_File_open(MPI_COMM_SELF, "data", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
        for (double began = MPI_Wtime(); MPI_Wtime() - began < 2 * BUSY_MS / 1e3;)
            MPI_File_write_at(file, 0, block, BLOCK, MPI_CHAR, MPI_STATUS_IGNORE); /* line: write */
        MPI_File_close(&file);
        free(block);
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(balanced),      SCENARIO(load_imbalance),     SCENARIO(taking_turns), SCENARIO(slow_rank),
        SCENARIO(slow_node),     SCENARIO(late_sender),        SCENARIO(serial_root),  SCENARIO(heavy_polling),
        SCENARIO(tiny_messages), SCENARIO(many_communicators), SCENARIO(file_io),
    };
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
