/* Prints how many bytes of stack each kind of call takes. A stack that is painted beforehand shows how deep it was used. */
#include "guest.h"

enum { BYTES = 1 << 20, PAINT = 0xa5 };

void fpmpi_region_begin(const char *name) __attribute__((weak));
void fpmpi_region_end(void) __attribute__((weak));

static char *stack;
static int value, result, other;

static void init(void) { MPI_Init(NULL, NULL); }
static void finalize(void) { MPI_Finalize(); }
static void pack(void) { MPI_Pack(&value, 1, MPI_INT, &result, sizeof result, &(int){0}, MPI_COMM_SELF); }

static void after_long_intervals(void)
{
    for (int call = 0; call < 10; call++) {
        compute(0.003);
        sum_alone(1);
    }
}

static void reductions(void)
{
    for (int call = 0; call < 4000; call++)
        MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, WORLD);
}

static void requests(void)
{
    for (int round = 0; round < 200; round++) {
        MPI_Request all[2];
        int is_complete = 0;
        MPI_Irecv(&result, 1, MPI_INT, other, 0, WORLD, &all[0]);
        MPI_Isend(&value, 1, MPI_INT, other, 0, WORLD, &all[1]);
        while (round % 2 && !is_complete)
            MPI_Testall(2, all, &is_complete, MPI_STATUSES_IGNORE);
        MPI_Waitall(2, all, MPI_STATUSES_IGNORE);
    }
}

static void communicators(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
}

static void datatypes(void)
{
    MPI_Datatype type;
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&type);
}

static void control(void)
{
    MPI_Pcontrol(0), MPI_Pcontrol(1), MPI_Pcontrol(2);
    if (fpmpi_region_begin) {
        fpmpi_region_begin("region");
        fpmpi_region_end();
    }
}

static void note_signal(int number) { result = number; }
static void set_handler(void) { sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_signal}, NULL); }
static void handler(void) { raise(SIGTERM); }

int main(void)
{
    static const struct scenario steps[] = {
        SCENARIO(init), SCENARIO(pack), SCENARIO(after_long_intervals), SCENARIO(reductions), SCENARIO(requests),
        SCENARIO(communicators), SCENARIO(datatypes), SCENARIO(control), SCENARIO(set_handler), SCENARIO(handler),
        SCENARIO(finalize),
    };
    stack = new_stack(BYTES);
    for (int step = 0; step < COUNT_OF(steps); step++) {
        memset(stack, PAINT, BYTES);
        run_on_fiber(steps[step].run, stack, BYTES);
        int untouched = 0;
        while ((unsigned char)stack[untouched] == PAINT)
            untouched++;
        printf("%s %d\n", steps[step].name, BYTES - untouched);
        if (step == 0)
            other = size_of(WORLD) - 1 - rank_in(WORLD);
    }
    return 0;
}
