// late_calls WHERE: makes its last MPI calls, an Allreduce among them, as late as a program may.
#include "check.h"
#include <string>
#include <thread>

namespace {

void count_ranks()
{
    int one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    printf("%d ranks\n", sum);
    fflush(stdout);
}

void finish()
{
    count_ranks();
    MPI_Finalize();
}

int on_delete(MPI_Comm, int, void *, void *)
{
    count_ranks();
    return MPI_SUCCESS;
}

struct AtEnd {
    void (*action)() = nullptr;
    ~AtEnd()
    {
        if (action != nullptr)
            action();
    }
};

AtEnd of_program;
thread_local AtEnd of_thread;

} // namespace

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const std::string where = argv[1];
    // Whatever is registered before MPI_Init runs after anything that MPI or a profiler registers.
    if (where == "exit_handler")
        atexit(finish);
    if (where == "static_destructor")
        of_program.action = finish;
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    count_ranks();

    if (where == "delete_callback") {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
        MPI_Finalize();
    }
    if (where == "thread_destructor") {
        std::thread([] {
            of_thread.action = count_ranks;
            MPI_Barrier(WORLD);
        }).join();
        MPI_Finalize();
    }
    return 0;
}
