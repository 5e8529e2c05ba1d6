/* Every collective in every form. Arguments that the standard ignores are null, or counts that must not be used. */
#include "steps.h"

#include <stdlib.h>

enum { BITS = 7, MAX_BLOCK = TYPE_MULTIPLE << BITS, ROOM = (MAX_RANKS + 1) * MAX_BLOCK, IGNORED_COUNT = 12345 };

/* The send or the receive arguments of a call, for the plain, v and w variants at once. */
struct side {
    void *buffer;
    count_t count, *counts;
    displacement_t *displacements, *byte_displacements;
    MPI_Aint *addresses;
    MPI_Datatype type, *types;
    /* What the profile must show. */
    long bytes;
    struct {
        int *buffer, blocks;
        struct type type, types[MAX_RANKS];
        count_t counts[MAX_RANKS];
        displacement_t displacements[MAX_RANKS], byte_displacements[MAX_RANKS];
        MPI_Aint addresses[MAX_RANKS];
        MPI_Datatype handles[MAX_RANKS];
    } own;
};

struct call {
    const struct team *team;
    enum collective which;
    enum form form;
    bool in_place, binned;
    dice_t dice, own_dice;
    int root;
    MPI_Op op;
    struct side out, in;
};

static bool one_type_per_block(enum collective which) { return which == ALLTOALLW || which == NEIGHBOR_ALLTOALLW; }

/* The ints that go from one world rank to another. */
static int block(const struct call *c, int from, int to) {
    int thing = 0;
    if (c->which == GATHERV || c->which == ALLGATHERV || c->which == NEIGHBOR_ALLGATHERV)
        thing = from;
    else if (c->which == SCATTERV)
        thing = to;
    else if (c->which == ALLTOALLV || c->which == NEIGHBOR_ALLTOALLV || one_type_per_block(c->which))
        thing = c->in_place ? from + to : from * MAX_RANKS + to;
    dice_t dice = dice_for(c->dice, thing);
    return roll_ints(&dice, BITS);
}

static void ignore(struct side *side, void *buffer) {
    side->buffer = buffer;
    side->count = IGNORED_COUNT;
    side->type = MPI_DATATYPE_NULL;
    side->counts = NULL;
    side->displacements = side->byte_displacements = NULL;
    side->types = NULL;
}

/* An old MPICH releases a derived type at every persistent start, and garbles one in an Ialltoallw. */
static struct type some_type(const struct call *c, dice_t *dice) {
#ifndef OPEN_MPI
    /* Any MPICH may deliver rubbish in one to a broadcast that does not block. */
    if (c->which == BCAST && c->form != BLOCKING)
        return PLAIN_INT;
#endif
    bool fragile = c->form == PERSISTENT || (c->form == NONBLOCKING && c->which == ALLTOALLW);
    return OLD_MPICH && fragile ? PLAIN_INT : make_type(dice);
}

static void prepare(struct call *c, struct side *side) {
    side->buffer = side->own.buffer = make_buffer(ROOM, 1000 * world_rank + (side == &c->in));
    /* Open MPI fails if ranks differ in their types, and on an intercommunicator if the two sides do. */
    dice_t dice = dice_for(c->dice, side == &c->in && !c->team->inter ? -2 : -3);
    side->own.type = some_type(c, &dice);
    side->type = side->own.type.handle;
    side->counts = side->own.counts;
    side->displacements = side->own.displacements;
    side->byte_displacements = side->own.byte_displacements;
    side->addresses = side->own.addresses;
    side->types = side->own.handles;
}

/* Appends a block. One for MPI_PROC_NULL takes its place in the arrays, but nothing moves. */
static void add_block(struct call *c, struct side *side, int ints, bool moves) {
    int i = side->own.blocks++;
    struct type type = side->own.type;
    if (one_type_per_block(c->which))
        type = side->own.types[i] = some_type(c, &c->own_dice);
    side->count = side->own.counts[i] = ints / type.ints;
    side->own.displacements[i] = i * MAX_BLOCK / type.ints;
    side->own.addresses[i] = side->own.byte_displacements[i] = i * 2 * MAX_BLOCK * INT_BYTES;
    side->own.handles[i] = type.handle;
    side->bytes += moves ? ints * INT_BYTES : 0;
}

static void add_peers(struct call *c, struct side *side) {
    for (int i = 0; i < c->team->peers; i++) {
        int peer = c->team->peer[i];
        add_block(c, side, side == &c->out ? block(c, world_rank, peer) : block(c, peer, world_rank), true);
    }
}

static void release(const struct call *c, struct side *side) {
    free(side->own.buffer);
    free_type(&side->own.type);
    for (int i = 0; one_type_per_block(c->which) && i < side->own.blocks; i++)
        free_type(&side->own.types[i]);
}

/* Sets the root argument, and returns the root's world rank. */
static int choose_root(struct call *c) {
    const struct team *team = c->team;
    dice_t dice = dice_for(c->dice, -1);
    int root = team->member[roll(&dice, team->members)];
    c->root = !team->inter || !team->local[root] ? team->address[root] : root == world_rank ? MPI_ROOT : MPI_PROC_NULL;
    return root;
}

static void plan_gather_or_scatter(struct call *c) {
    int root = choose_root(c);
    bool gather = c->which == GATHER || c->which == GATHERV;
    struct side *all = gather ? &c->in : &c->out, *own = gather ? &c->out : &c->in;
    if (root == world_rank)
        add_peers(c, all);
    else
        ignore(all, NULL);
    if (c->root == MPI_ROOT || c->root == MPI_PROC_NULL)
        ignore(own, NULL);
    else
        add_block(c, own, gather ? block(c, world_rank, root) : block(c, root, world_rank), true);
    if (c->in_place && root == world_rank)
        ignore(own, MPI_IN_PLACE);
    c->binned = gather || root == world_rank;
}

static void plan_bcast(struct call *c) {
    c->binned = choose_root(c) == world_rank;
    add_block(c, &c->in, block(c, 0, 0), c->root != MPI_PROC_NULL);
    if (c->binned) {
        c->out.bytes = c->in.bytes;
        c->in.bytes = 0;
    }
}

/* A reduction has one type and one count, which are kept in c->in. */
static void plan_reduction(struct call *c) {
    static const struct {
        MPI_Datatype type;
        int bytes;
    } items[] = {{MPI_UNSIGNED_CHAR, 1}, {MPI_SHORT, 2}, {MPI_INT, 4}, {MPI_LONG_LONG, 8}};
    const struct team *team = c->team;
    dice_t dice = c->dice;
    int item = roll(&dice, LENGTH(items));
    /* Groups of every size can share it equally. Past 2 KiB, MPICH 4.0 crashes in an in-place Reduce. */
    int count = 60 * roll(&dice, 5), share = count;
    bool gives = true, gets = true;
    c->op = MPI_BXOR;
    c->in.type = items[item].type;
    c->in.count = count;
    if (c->which == REDUCE) {
        gets = choose_root(c) == world_rank;
        gives = c->root != MPI_ROOT && c->root != MPI_PROC_NULL;
    } else if (c->which == REDUCE_SCATTER_BLOCK) {
        c->in.count = share = count / team->size;
    } else if (c->which == REDUCE_SCATTER) {
        for (int i = 0, left = count; i < team->size; left -= c->in.counts[i++])
            c->in.counts[i] = i == team->size - 1 ? left : roll(&dice, left + 1);
        share = c->in.counts[team->rank];
    } else if (c->which == EXSCAN && team->rank == 0) {
        share = 0;
    }
    if (c->in_place && gets)
        c->out.buffer = MPI_IN_PLACE;
    c->out.bytes = gives ? count * items[item].bytes : 0;
    c->in.bytes = gets ? share * items[item].bytes : 0;
}

static bool plan_neighbors(struct call *c) {
    MPI_Comm comm = c->team->comm;
    int topology, in, out, weighted, sources[MAX_RANKS], targets[MAX_RANKS], weights[2][MAX_RANKS];
    const int *destinations = sources;
    MPI_Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        MPI_Cartdim_get(comm, &in);
        for (int i = 0; i < in; i++)
            MPI_Cart_shift(comm, i, 1, &sources[2 * i], &sources[2 * i + 1]);
        out = in *= 2;
    } else if (topology == MPI_GRAPH) {
        MPI_Graph_neighbors_count(comm, c->team->rank, &in);
        MPI_Graph_neighbors(comm, c->team->rank, out = in, sources);
    } else {
        MPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
        MPI_Dist_graph_neighbors(comm, in, sources, weights[0], out, targets, weights[1]);
        destinations = targets;
    }
    /* A rank with no neighbours on one side still gives the common count. */
    c->in.count = block(c, world_rank, world_rank) / c->in.own.type.ints;
    c->out.count = block(c, world_rank, world_rank) / c->out.own.type.ints;
    for (int i = 0; i < in; i++) {
        bool real = sources[i] != MPI_PROC_NULL;
        add_block(c, &c->in, block(c, real ? c->team->peer[sources[i]] : world_rank, world_rank), real);
    }
    for (int i = 0; i < out; i++) {
        bool real = destinations[i] != MPI_PROC_NULL;
        add_block(c, &c->out, block(c, world_rank, real ? c->team->peer[destinations[i]] : world_rank), real);
    }
    /* An old MPICH's Neighbor_alltoallw mixes up the two degrees. */
    return !(OLD_MPICH && c->which == NEIGHBOR_ALLTOALLW && topology == MPI_DIST_GRAPH);
}

static bool plan(struct call *c) {
    if (c->which >= NEIGHBOR_ALLGATHER)
        return c->team->has_topology && plan_neighbors(c);
    if (c->which >= SCAN && c->team->inter)
        return false;
    if (c->which >= REDUCE) {
        plan_reduction(c);
    } else if (c->which >= ALLGATHER) {
        if (c->which >= ALLTOALL)
            add_peers(c, &c->out);
        else
            add_block(c, &c->out, block(c, world_rank, world_rank), true);
        add_peers(c, &c->in);
        if (c->in_place)
            ignore(&c->out, MPI_IN_PLACE);
    } else if (c->which >= GATHER) {
        plan_gather_or_scatter(c);
    } else if (c->which == BCAST) {
        plan_bcast(c);
    }
    return true;
}

#ifdef HAS_MPI_4
#define INIT(call, Name, ...) call(Name##_init, __VA_ARGS__, MPI_INFO_NULL, request)
#else
#define INIT(...) NULL
#endif
#define FORMS_OF(call, Name, Iname, ...)                                                                               \
    (form == BLOCKING      ? call(Name, __VA_ARGS__)                                                                   \
     : form == NONBLOCKING ? call(Iname, __VA_ARGS__, request)                                                         \
                           : INIT(call, Name, __VA_ARGS__))
#define POST(Name, Iname, ...) FORMS_OF(SIZED, Name, Iname, __VA_ARGS__, c->team->comm)
#define PLAIN(side) c->side.buffer, c->side.count, c->side.type
#define V(side) c->side.buffer, c->side.counts, c->side.displacements, c->side.type
#define W(side, places) c->side.buffer, c->side.counts, c->side.places, c->side.types
#define REDUCTION(count) c->out.buffer, c->in.buffer, c->in.count, c->in.type, c->op

static const char *post(struct call *c, enum form form, MPI_Request *request) {
    switch (c->which) {
    case BCAST: return POST(Bcast, Ibcast, PLAIN(in), c->root);
    case GATHER: return POST(Gather, Igather, PLAIN(out), PLAIN(in), c->root);
    case GATHERV: return POST(Gatherv, Igatherv, PLAIN(out), V(in), c->root);
    case SCATTER: return POST(Scatter, Iscatter, PLAIN(out), PLAIN(in), c->root);
    case SCATTERV: return POST(Scatterv, Iscatterv, V(out), PLAIN(in), c->root);
    case ALLGATHER: return POST(Allgather, Iallgather, PLAIN(out), PLAIN(in));
    case ALLGATHERV: return POST(Allgatherv, Iallgatherv, PLAIN(out), V(in));
    case ALLTOALL: return POST(Alltoall, Ialltoall, PLAIN(out), PLAIN(in));
    case ALLTOALLV: return POST(Alltoallv, Ialltoallv, V(out), V(in));
    case ALLTOALLW: return POST(Alltoallw, Ialltoallw, W(out, byte_displacements), W(in, byte_displacements));
    case REDUCE: return POST(Reduce, Ireduce, REDUCTION(count), c->root);
    case ALLREDUCE: return POST(Allreduce, Iallreduce, REDUCTION(count));
    case REDUCE_SCATTER: return POST(Reduce_scatter, Ireduce_scatter, REDUCTION(counts));
    case REDUCE_SCATTER_BLOCK: return POST(Reduce_scatter_block, Ireduce_scatter_block, REDUCTION(count));
    case SCAN: return POST(Scan, Iscan, REDUCTION(count));
    case EXSCAN: return POST(Exscan, Iexscan, REDUCTION(count));
    case NEIGHBOR_ALLGATHER: return POST(Neighbor_allgather, Ineighbor_allgather, PLAIN(out), PLAIN(in));
    case NEIGHBOR_ALLGATHERV: return POST(Neighbor_allgatherv, Ineighbor_allgatherv, PLAIN(out), V(in));
    case NEIGHBOR_ALLTOALL: return POST(Neighbor_alltoall, Ineighbor_alltoall, PLAIN(out), PLAIN(in));
    case NEIGHBOR_ALLTOALLV: return POST(Neighbor_alltoallv, Ineighbor_alltoallv, V(out), V(in));
    case NEIGHBOR_ALLTOALLW: return POST(Neighbor_alltoallw, Ineighbor_alltoallw, W(out, addresses), W(in, addresses));
    default: return FORMS_OF(CALL, Barrier, Ibarrier, c->team->comm);
    }
}

static void run(struct call *c) {
    enum form form = c->form;
    MPI_Request request;
    const char *routine = post(c, form, &request);
    dice_t dice = c->dice;
    /* A persistent request that is never started moves nothing. In an old MPICH some fail when started again. */
    int most_starts = OLD_MPICH && (c->which == SCATTER || c->team->inter) ? 1 : 3;
    bool repeatable = c->which < NEIGHBOR_ALLGATHER || !c->team->any_order;
    int starts = form == PERSISTENT ? roll(&dice, most_starts + 1) : 1;
    for (int start = 0; start < starts; start++) {
        if (form == PERSISTENT) {
            CALL(Start, &request);
            /* MPICH's other forms mishandle a persistent collective. */
            complete((enum completion[]){WAIT, WAITALL, TEST}[roll(&c->own_dice, 3)], 1, &request, NULL);
        } else if (form == NONBLOCKING) {
            complete_one(&c->own_dice, &request);
        }
        if (c->binned)
            sent(routine, c->out.bytes, c->in.bytes);
        else
            received_unbinned(routine, c->in.bytes);
        /* Past its result the buffer of a reduction may hold anything, and in place that is the next start's input. */
        if (start == 0 && repeatable)
            digest(c->in.own.buffer, c->op == MPI_OP_NULL ? 2 * ROOM : c->in.bytes / INT_BYTES);
    }
    if (form == PERSISTENT)
        CALL(Request_free, &request);
}

void collective(const struct team *team, enum collective which, enum form form, bool in_place, dice_t dice) {
    /* An old MPICH looks for the root of such a broadcast in the wrong group. */
    if (OLD_MPICH && which == BCAST && team->peers != team->size)
        form = BLOCKING;
    struct call c = {
        .team = team,
        .which = which,
        .form = form,
        .in_place = in_place && !team->inter && which < NEIGHBOR_ALLGATHER,
        .binned = which != BARRIER,
        .dice = dice,
        .own_dice = dice_for(dice, 100 + world_rank),
        .op = MPI_OP_NULL,
    };
    prepare(&c, &c.out);
    prepare(&c, &c.in);
    if (plan(&c))
        run(&c);
    release(&c, &c.out);
    release(&c, &c.in);
}
