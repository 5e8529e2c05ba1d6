/* One-sided transfers. Each rank has one target, and uses a different part of its window for each transfer. */
#include "steps.h"

#include <stdlib.h>

enum { BITS = 5, PART = 2 * (TYPE_MULTIPLE << BITS), PARTS = 16, WINDOW_BYTES = PARTS * PART * INT_BYTES };

struct access {
    MPI_Win window;
    /* In the window's group, or MPI_PROC_NULL; and in the world. */
    int target, world_target;
    MPI_Aint base;
    int parts_used, ints;
    struct type near, far;
    int *out, *in;
};

static MPI_Aint next_part(struct access *a) { return a->base + a->parts_used++ * PART * INT_BYTES; }

static void transferred(const struct access *a, const char *routine, bool only_receives, int ints_out, int ints_in) {
    int bytes = a->target == MPI_PROC_NULL ? 0 : INT_BYTES;
    if (only_receives)
        received(routine, ints_in * bytes);
    else
        sent(routine, ints_out * bytes, ints_in * bytes);
    if (a->target != MPI_PROC_NULL)
        one_sided_edge(a->world_target, ints_out * bytes, ints_in * bytes);
}

#define OUT a->out, a->ints / a->near.ints, a->near.handle
#define IN(part) a->in + (part) * PART, a->ints / a->near.ints, a->near.handle
#define ONE_INT MPI_INT, a->target, next_part(a)
#define TARGET a->target, next_part(a), a->ints / a->far.ints, a->far.handle

static void transfer(struct access *a) {
    int n = a->ints;
    a->parts_used = 0;
    transferred(a, SIZED(Put, OUT, TARGET, a->window), false, n, 0);
    transferred(a, SIZED(Get, IN(0), TARGET, a->window), true, 0, n);
    transferred(a, SIZED(Accumulate, OUT, TARGET, MPI_SUM, a->window), false, n, 0);
    transferred(a, SIZED(Get_accumulate, OUT, IN(1), TARGET, MPI_SUM, a->window), false, n, n);
    /* With MPI_NO_OP the origin's arguments are ignored. */
    transferred(a, SIZED(Get_accumulate, NULL, 0, MPI_DATATYPE_NULL, IN(2), TARGET, MPI_NO_OP, a->window), false, 0, n);
    transferred(a, SIZED(Get_accumulate, OUT, IN(3), TARGET, MPI_NO_OP, a->window), false, 0, n);
    int *results = a->in + 4 * PART;
    transferred(a, CALL(Fetch_and_op, a->out, results, ONE_INT, MPI_SUM, a->window), false, 1, 1);
    transferred(a, CALL(Fetch_and_op, NULL, results + 1, ONE_INT, MPI_NO_OP, a->window), false, 0, 1);
    transferred(a, CALL(Compare_and_swap, a->out, a->out + 1, results + 2, ONE_INT, a->window), false, 2, 1);
}

/* These are allowed only under a lock. */
static void transfer_with_requests(struct access *a, dice_t *dice) {
    MPI_Request requests[4];
    int n = a->ints;
    transferred(a, SIZED(Rput, OUT, TARGET, a->window, &requests[0]), false, n, 0);
    transferred(a, SIZED(Rget, IN(5), TARGET, a->window, &requests[1]), true, 0, n);
    transferred(a, SIZED(Raccumulate, OUT, TARGET, MPI_SUM, a->window, &requests[2]), false, n, 0);
    transferred(a, SIZED(Rget_accumulate, OUT, IN(6), TARGET, MPI_SUM, a->window, &requests[3]), false, n, n);
    complete(roll(dice, COMPLETIONS), LENGTH(requests), requests, NULL);
}

static void under_post_and_start(struct access *a, const struct team *team, bool poll) {
    MPI_Group all;
    MPI_Comm_group(team->comm, &all);
    CALL(Win_post, all, 0, a->window);
    CALL(Win_start, all, 0, a->window);
    transfer(a);
    CALL(Win_complete, a->window);
    if (poll) {
        for (int done = false; !done;)
            CALL(Win_test, a->window, &done);
        succeeded("MPI_Win_test");
    } else {
        CALL(Win_wait, a->window);
    }
    MPI_Group_free(&all);
}

static void under_locks(struct access *a, const struct team *team, dice_t *dice) {
    CALL(Win_lock, MPI_LOCK_EXCLUSIVE, a->target, 0, a->window);
    transfer(a);
    CALL(Win_flush_local, a->target, a->window);
    CALL(Win_flush, a->target, a->window);
    CALL(Win_unlock, a->target, a->window);
    CALL(Barrier, team->comm);
    CALL(Win_lock_all, 0, a->window);
    transfer_with_requests(a, dice);
    CALL(Win_flush_local_all, a->window);
    CALL(Win_flush_all, a->window);
    CALL(Win_sync, a->window);
    CALL(Win_unlock_all, a->window);
    CALL(Barrier, team->comm);
}

static int *open_window(struct access *a, const struct team *team, enum window window, int *memory) {
    /* The window must go on giving world ranks after its communicator is gone, which crashes Intel MPI. */
    MPI_Comm comm = team->comm;
    if (!INTEL_MPI)
        CALL(Comm_dup, team->comm, &comm);
    if (window == WIN_CREATE) {
        SIZED(Win_create, memory, WINDOW_BYTES, 1, MPI_INFO_NULL, comm, &a->window);
    } else if (window == WIN_ALLOCATE) {
        SIZED(Win_allocate, WINDOW_BYTES, 1, MPI_INFO_NULL, comm, &memory, &a->window);
    } else if (window == WIN_ALLOCATE_SHARED) {
        SIZED(Win_allocate_shared, WINDOW_BYTES, 1, MPI_INFO_NULL, comm, &memory, &a->window);
    } else {
        MPI_Aint own, all[MAX_RANKS];
        CALL(Win_create_dynamic, MPI_INFO_NULL, comm, &a->window);
        MPI_Win_attach(a->window, memory, WINDOW_BYTES);
        MPI_Get_address(memory, &own);
        sent(CALL(Allgather, &own, 1, MPI_AINT, all, 1, MPI_AINT, comm), sizeof own, team->size * sizeof own);
        a->base = all[a->target];
    }
    if (!INTEL_MPI)
        CALL(Comm_free, &comm);
    return memory;
}

void one_sided(const struct team *team, enum window window, dice_t dice) {
    int target = (team->rank + 1 + roll(&dice, team->size)) % team->size;
    dice_t own = dice_for(dice, world_rank);
    struct access a = {.target = target, .world_target = team->peer[target]};
    a.ints = TYPE_MULTIPLE + roll_ints(&own, BITS);
    a.near = make_type(&own);
    a.far = make_type(&own);
    a.out = make_buffer(PART, world_rank);
    a.in = make_buffer(PARTS * PART, 0);
    int *ours = make_buffer(PARTS * PART, 0), *memory = open_window(&a, team, window, ours);
    for (int i = 0; i < PARTS * PART; i++)
        memory[i] = i * world_rank;

    CALL(Win_set_info, a.window, MPI_INFO_ENV);
    CALL(Win_fence, 0, a.window);
    transfer(&a);
    a.target = MPI_PROC_NULL;
    transfer(&a);
    a.target = target;
    CALL(Win_fence, MPI_MODE_NOSUCCEED, a.window);
    under_post_and_start(&a, team, window % 2);
    CALL(Barrier, team->comm);
    under_locks(&a, team, &own);

    /* Only the Get: Open MPI's Get_accumulate leaves rubbish in the gaps of a result. */
    digest(a.in, PART);
    digest(memory, PARTS * PART);
    if (window == WIN_CREATE_DYNAMIC)
        MPI_Win_detach(a.window, memory);
    CALL(Win_free, &a.window);
    free_type(&a.near);
    free_type(&a.far);
    free(a.out);
    free(a.in);
    free(ours);
}
