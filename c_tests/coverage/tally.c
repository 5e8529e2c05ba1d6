#include "tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int world_rank, world_size;

static FILE *tally;
static unsigned long checksum;
/* Calls are summed here, since a poll may be repeated millions of times. */
static struct row {
    const char *routine;
    long calls, successes;
} rows[512];

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "rank %d: %s:%d: not true: %s\n", world_rank, file, line, condition);
    exit(1);
}

void tally_begin(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    REQUIRE(world_size >= 2 && world_size <= MAX_RANKS);
    char name[32];
    snprintf(name, sizeof name, "tally.%d", world_rank);
    REQUIRE((tally = fopen(name, "w")));
}

void tally_end(void) {
    for (const struct row *row = rows; row->routine; row++)
        fprintf(tally, "calls %s %ld %ld\n", row->routine, row->calls, row->successes);
    fprintf(tally, "digest %lu\n", checksum);
    REQUIRE(fclose(tally) == 0);
    MPI_Finalize();
}

static struct row *row_of(const char *routine) {
    struct row *row = rows;
    while (row->routine && strcmp(row->routine, routine) != 0)
        row++;
    REQUIRE(row < rows + LENGTH(rows) - 1);
    row->routine = routine;
    return row;
}

const char *called(const char *routine) {
    row_of(routine)->calls++;
    return routine;
}

void succeeded(const char *routine) { row_of(routine)->successes++; }

void sent(const char *routine, long sent_bytes, long received_bytes) {
    fprintf(tally, "bytes %s %ld %ld\nlength %s %ld\n", routine, sent_bytes, received_bytes, routine, sent_bytes);
}

void received(const char *routine, long bytes) {
    received_unbinned(routine, bytes);
    fprintf(tally, "length %s %ld\n", routine, bytes);
}

void received_unbinned(const char *routine, long bytes) { fprintf(tally, "bytes %s 0 %ld\n", routine, bytes); }

void edge(int to, long bytes) { fprintf(tally, "edge %d %ld\n", to, bytes); }

void one_sided_edge(int to, long sent_bytes, long received_bytes) {
    fprintf(tally, "one_sided %d %ld %ld\n", to, sent_bytes, received_bytes);
}

void digest(const int *results, size_t count) {
    for (size_t i = 0; i < count; i++)
        checksum += (unsigned)results[i] * (2 * i + 1);
}
