// Calls that fail, on 2 ranks, under each kind of error handler. Then come an exchange of 10 ints and 3 barriers.
#include "check.h"
#include <csetjmp>
#include <stdexcept>

namespace {

int data[10], handled;
std::jmp_buf before_call;

void count(MPI_Comm *, int *, ...) { handled++; }

void raise_exception(MPI_Comm *, int *code, ...)
{
    handled++;
    throw std::runtime_error(std::to_string(error_class(*code)));
}

void jump_back(MPI_Comm *, int *, ...)
{
    handled++;
    std::longjmp(before_call, 1);
}

void handle_with(MPI_Comm_errhandler_function *function)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
}

int send_to_nobody() { return MPI_Send(data, 10, MPI_INT, 99, 0, WORLD); }

// From deeper in the stack than the call that failed.
__attribute__((noinline)) void barrier_below(int frames)
{
    volatile char padding[512] = {0};
    if (frames > 0)
        barrier_below(frames - 1);
    else
        MPI_Barrier(WORLD);
    CHECK(padding[0] == 0);
}

void carry_on()
{
    int peer = 1 - rank_in(WORLD);
    barrier_below(8);
    MPI_Sendrecv_replace(data, 10, MPI_INT, peer, 0, peer, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Barrier(WORLD);
    printf("handled %d\n", handled);
}

void returned()
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(error_class(send_to_nobody()) == MPI_ERR_RANK);
    carry_on();
}

// Each bad argument is one that a profiler might itself ask MPI about, and so fire the handler again.
void counted()
{
    MPI_Request request;
    handle_with(count);
    printf("rank: %d\n", error_class(send_to_nobody()));
    printf("type: %d\n", error_class(MPI_Send(data, 10, MPI_DATATYPE_NULL, 0, 0, WORLD)));
    printf("communicator: %d\n", error_class(MPI_Send(data, 10, MPI_INT, 0, 0, MPI_COMM_NULL)));
    printf("count: %d\n", error_class(MPI_Isend(data, -1, MPI_INT, 0, 0, WORLD, &request)));
    printf("source: %d\n", error_class(MPI_Irecv(data, 10, MPI_INT, 99, 0, WORLD, &request)));
    printf("root: %d\n", error_class(MPI_Bcast(data, 10, MPI_INT, 99, WORLD)));
    printf("operation: %d\n", error_class(MPI_Allreduce(MPI_IN_PLACE, data, 10, MPI_INT, MPI_OP_NULL, WORLD)));
    printf("request: %d\n", error_class(MPI_Wait(nullptr, MPI_STATUS_IGNORE)));
    carry_on();
}

void thrown()
{
    handle_with(raise_exception);
    try {
        send_to_nobody();
    } catch (const std::runtime_error &error) {
        printf("caught class %s\n", error.what());
    }
    carry_on();
}

// A freed communicator is one that a profiler does not know, and might ask MPI about. Only MPICH notices it.
void freed()
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    handle_with(count);
    printf("returned class %d\n", error_class(MPI_Send(data, 10, MPI_INT, 0, 0, stale)));
    handle_with(raise_exception);
    try {
        MPI_Send(data, 10, MPI_INT, 0, 0, stale);
    } catch (const std::runtime_error &error) {
        printf("caught class %s\n", error.what());
    }
    carry_on();
}

void jumped()
{
    handle_with(jump_back);
    if (setjmp(before_call) == 0) {
        send_to_nobody();
        CHECK(false);
    }
    carry_on();
}

} // namespace

int main(int argc, char **argv)
{
    const scenario scenarios[] = {SCENARIO(returned), SCENARIO(counted), SCENARIO(thrown), SCENARIO(freed),
                                  SCENARIO(jumped)};
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
