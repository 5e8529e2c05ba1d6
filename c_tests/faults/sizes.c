/* Messages from rank 0 to rank 1 whose sizes or sums do not fit 32 bits, or are not a whole number of items. */
#define _GNU_SOURCE
#include "check.h"
#include <sys/mman.h>
#include <unistd.h>

#define MIB (1L << 20)

/* A buffer that needs little memory: the same 16 MiB, mapped again and again. */
static char *aliased_buffer(long mib)
{
    const long piece = 16 * MIB, pieces = (mib + 15) / 16;
    int memory = memfd_create("buffer", 0);
    CHECK(memory >= 0 && ftruncate(memory, piece) == 0);
    char *buffer = mmap(NULL, pieces * piece, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    for (char *at = buffer; at < buffer + pieces * piece; at += piece)
        CHECK(mmap(at, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, memory, 0) == at);
    return buffer;
}

static void many_large(void)
{
    char *buffer = allocate(MIB, 1);
    for (int i = 0; i < 5000; i++) {
        if (rank_in(WORLD) == 0)
            MPI_Send(buffer, MIB, MPI_BYTE, 1, 0, WORLD);
        else
            MPI_Recv(buffer, MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void huge_type(void)
{
    MPI_Datatype type;
    MPI_Type_contiguous(3072 * MIB / sizeof(double), MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    if (rank_in(WORLD) == 0)
        MPI_Send(aliased_buffer(3072), 1, type, 1, 0, WORLD);
    else
        MPI_Recv(aliased_buffer(3072), 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

#if MPI_VERSION >= 4
static void large_count(void)
{
    MPI_Count count = 2048 * MIB + 5;
    if (rank_in(WORLD) == 0)
        MPI_Send_c(aliased_buffer(2049), count, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv_c(aliased_buffer(2049), count + 1, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}
#endif

/* 7 ints arrive where items of 5 ints, with gaps, were posted. */
static void partial_item(void)
{
    int data[100] = {0}, items;
    MPI_Datatype type;
    MPI_Type_vector(5, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (rank_in(WORLD) == 0) {
        MPI_Send(data, 7, MPI_INT, 1, 0, WORLD);
        MPI_Send(data, 7, MPI_INT, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Request request;
        MPI_Recv(data, 4, type, 0, 0, WORLD, &status);
        MPI_Get_count(&status, type, &items);
        CHECK(items == MPI_UNDEFINED);
        MPI_Irecv(data, 4, type, 0, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(many_large),
        SCENARIO(huge_type),
        SCENARIO(partial_item),
#if MPI_VERSION >= 4
        SCENARIO(large_count),
#endif
    };
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
