/* `shared SCENARIO [healthy]`: causes of lost time that slow every rank alike, each with a twin that lacks it. A comment
 * marks the lines that a finding must name. Build it with -fopenmp. */
#include "check.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <unistd.h>

enum { CELLS = 20000, ROWS = 400 };

static int is_healthy;
/* WORK_PERCENT scales the computing, so that a benchmark can vary the share of a cause. */
static long work_percent = 100;
static double cells[CELLS], received[CELLS];

__attribute__((noipa)) static double relax(long turns)
{
    double sum = 0;
    turns = turns * work_percent / 100;
    for (long turn = 0; turn < turns; turn++)
        sum = sum * 0.5 + sin((double)(turn % 1000)); /* line: relax */
    return sum;
}

static void sum_up(void) { MPI_Allreduce(MPI_IN_PLACE, cells, 1, MPI_DOUBLE, MPI_MAX, WORLD); }

__attribute__((noipa)) static void write_dump(FILE *file)
{
    for (int cell = 0; cell < CELLS; cell++)
        fprintf(file, "%.17e\n", cells[cell]); /* line: dump */
}

/* Rank 0 prints every cell in each of 80 steps. */
static void dump(void)
{
    FILE *file = rank_in(WORLD) == 0 ? fopen("cells.txt", "w") : NULL;
    for (int cell = 0; cell < CELLS; cell++)
        cells[cell] = 1 + sqrt(cell) / 1000;
    for (int step = 0; step < 80; step++) {
        relax(400000);
        if (file && (!is_healthy || step == 0))
            write_dump(file);
        sum_up();
    }
    if (file)
        fclose(file);
}

/* Both ranks format their cells in each of 80 steps, and rank 0 writes the text. It holds a larger file open, which it
 * has only read. */
static void gathered_dump(void)
{
    enum { WIDTH = 24 };
    static char text[CELLS * WIDTH + 1], gathered[2][CELLS * WIDTH];
    int file = rank_in(WORLD) == 0 ? open("cells.txt", O_WRONLY | O_CREAT, 0600) : -1;
    CHECK(lseek(open("/proc/self/exe", O_RDONLY), 1 << 30, SEEK_SET) > 0);
    for (int step = 0; step < 80; step++) {
        relax(400000);
        for (int cell = 0; cell < CELLS; cell++)
            snprintf(text + cell * WIDTH, WIDTH + 1, "%.17e\n", 1 + sqrt(cell) / 1000); /* line: format */
        MPI_Gather(text, CELLS * WIDTH, MPI_CHAR, gathered, CELLS * WIDTH, MPI_CHAR, 0, WORLD);
        CHECK(file < 0 || write(file, gathered, sizeof gathered) == sizeof gathered);
    }
}

static void *read_slowly(void *pipe)
{
    char bytes[4096];
    while (read(*(int *)pipe, bytes, sizeof bytes) > 0)
        usleep(is_healthy ? 0 : 4000);
    return NULL;
}

/* Standard output is a pipe whose reader is slow, as a launcher may be. It gets 500 writes of 4,096 bytes. */
static void print(void)
{
    static int ends[2];
    pthread_t reader;
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0 && pthread_create(&reader, NULL, read_slowly, ends) == 0);
    for (int step = 0; step < 500; step++) {
        relax(50000);
        if (!is_healthy || step == 0)
            CHECK(write(STDOUT_FILENO, cells, 4096) == 4096); /* line: print */
    }
    sum_up();
}

/* The later rows have nearly all the work. */
static void uneven(void)
{
    for (int step = 0; step < 20; step++) {
        int chunk = is_healthy ? 1 : ROWS / 2;
#pragma omp parallel for num_threads(2) schedule(static, chunk)
        for (long row = 0; row < ROWS; row++)
            cells[row] = relax(row * row * row / 2000); /* line: uneven */
        sum_up();
    }
}

__attribute__((noipa)) static double prepare(long turns)
{
    double sum = 0;
    for (long turn = 0; turn < turns; turn++)
        sum = sum * 0.5 + cos((double)(turn % 1000)); /* line: serial */
    return sum;
}

static void serial(void)
{
    for (int step = 0; step < 20; step++) {
        if (!is_healthy)
            cells[0] = prepare(3000000);
#pragma omp parallel for num_threads(2)
        for (int row = 0; row < ROWS; row++)
            cells[row] = relax(is_healthy ? 2500 + 750000 / work_percent : 2500);
        sum_up();
    }
}

static void *relax_briefly(void *unused)
{
    relax(400000);
    return unused;
}

/* Two threads are made for each step. The test binds the rank. */
static void new_threads(void)
{
    for (int step = 0; step < 20000 / work_percent; step++) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++)
            CHECK(pthread_create(&threads[i], NULL, relax_briefly, NULL) == 0);
        for (int i = 0; i < 2; i++)
            pthread_join(threads[i], NULL);
        sum_up();
    }
}

/* 128 threads compute at once. Prints the bytes of the rings of samples, which count as locked memory. */
static void many_threads(void)
{
#pragma omp parallel num_threads(128)
    relax(2000000);
    char line[512];
    unsigned long start, end, ring_bytes = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "[perf_event]") && sscanf(line, "%lx-%lx", &start, &end) == 2)
            ring_bytes += end - start;
    fprintf(stderr, "rings %lu\n", ring_bytes);
    sum_up();
}

static void exchange(int steps, int doubles, long turns)
{
    int other = 1 - rank_in(WORLD);
    for (int step = 0; step < steps; step++) {
        relax(turns);
        MPI_Sendrecv(cells, doubles, MPI_DOUBLE, other, 0, received, doubles, MPI_DOUBLE, other, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* The test chooses the transport. */
static void halo(void) { exchange(20000, 128, 1500); }

static void endless_halo(void)
{
    puts("running");
    fflush(stdout);
    for (;;)
        halo();
}

static void small_problem(void) { is_healthy ? exchange(3000, 256, 15000) : exchange(300000, 256, 20); }

static void compute(void)
{
    for (int step = 0; step < 10; step++) {
        for (int sweep = 0; sweep < 1000; sweep++)
            for (int cell = 1; cell < CELLS; cell++)
                cells[cell] = cells[cell] * 0.5 + cells[cell - 1] * 0.25 + 1;
        sum_up();
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(dump), SCENARIO(print), SCENARIO(uneven), SCENARIO(serial), SCENARIO(new_threads),
        SCENARIO(many_threads), SCENARIO(halo), SCENARIO(endless_halo), SCENARIO(small_problem), SCENARIO(compute),
        SCENARIO(gathered_dump),
    };
    is_healthy = argc > 2;
    if (getenv("WORK_PERCENT"))
        work_percent = atol(getenv("WORK_PERCENT"));
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
