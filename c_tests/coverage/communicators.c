/* Every way to make a communicator from another. */
#include "steps.h"

static int world_ranks(MPI_Group group, int ranks[]) {
    static const int all[MAX_RANKS] = {0, 1, 2, 3, 4, 5};
    MPI_Group world;
    int size;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &size);
    MPI_Group_translate_ranks(group, size, all, world, ranks);
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return size;
}

struct team team_of(MPI_Comm comm) {
    struct team team = {.comm = comm};
    if (comm == MPI_COMM_NULL)
        return team;
    MPI_Group group;
    int inter, own[MAX_RANKS];
    bool present[MAX_RANKS] = {false};
    MPI_Comm_test_inter(comm, &inter);
    team.inter = inter;
    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_group(comm, &group);
    team.size = world_ranks(group, own);
    (inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    team.peers = world_ranks(group, team.peer);
    for (int i = 0; i < team.size; i++) {
        present[own[i]] = team.local[own[i]] = true;
        team.address[own[i]] = i;
    }
    for (int i = 0; i < team.peers; i++) {
        present[team.peer[i]] = true;
        team.address[team.peer[i]] = i;
    }
    for (int rank = 0; rank < world_size; rank++)
        if (present[rank])
            team.member[team.members++] = rank;
    return team;
}

void free_team(struct team *team) {
    if (team->comm != MPI_COMM_NULL)
        CALL(Comm_free, &team->comm);
}

/* Some of the parent's ranks, in a shuffled order. */
static MPI_Group subgroup(const struct team *parent, dice_t *dice) {
    int order[MAX_RANKS] = {0};
    for (int i = 1; i < parent->size; i++) {
        int other = roll(dice, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    MPI_Group all, some;
    MPI_Comm_group(parent->comm, &all);
    MPI_Group_incl(all, parent->size > 2 ? parent->size - roll(dice, 2) : parent->size, order, &some);
    MPI_Group_free(&all);
    return some;
}

static MPI_Comm cartesian(const struct team *parent, dice_t *dice) {
    int dims[2] = {0, 0};
    MPI_Dims_create(parent->size, 2, dims);
    /* Around fewer than three ranks both neighbours are one process, and MPIs disagree on which block goes where. */
    int periodic[2] = {dims[0] > 2 && roll(dice, 2), false};
    MPI_Comm made;
    CALL(Cart_create, parent->comm, 2, dims, periodic, false, &made);
    return made;
}

/* A star around rank 0, so that degrees differ. */
static MPI_Comm star(const struct team *parent) {
    int index[MAX_RANKS], edges[2 * MAX_RANKS] = {0};
    for (int i = 0; i < parent->size; i++)
        index[i] = parent->size - 1 + i;
    for (int i = 1; i < parent->size; i++)
        edges[i - 1] = i;
    MPI_Comm made;
    CALL(Graph_create, parent->comm, parent->size, index, edges, false, &made);
    return made;
}

/* Each rank sends to all higher ones, so that its degrees in and out differ. */
static MPI_Comm cascade(const struct team *parent, bool adjacent) {
    static const int all[MAX_RANKS] = {0, 1, 2, 3, 4, 5}, weights[MAX_RANKS] = {1, 1, 1, 1, 1, 1};
#if MPICH_NUMVERSION / 100000 == 401
    /* MVAPICH 4.1, which gives this as its version, hangs in Dist_graph_create. */
    adjacent = true;
#endif
    const int *higher = all + parent->rank + 1;
    int out = parent->size - parent->rank - 1;
    MPI_Comm made;
    if (adjacent)
        CALL(Dist_graph_create_adjacent, parent->comm, parent->rank, all, weights, out, higher, weights, MPI_INFO_NULL,
             false, &made);
    else
        CALL(Dist_graph_create, parent->comm, 1, &parent->rank, &out, higher, weights, MPI_INFO_NULL, false, &made);
    return made;
}

/* Joins the first few ranks, in reverse, with the rest. */
static MPI_Comm intercommunicator(const struct team *parent, dice_t *dice) {
    if (parent->size < 2)
        return MPI_COMM_NULL;
    int first = 1 + roll(dice, parent->size - 1);
    bool low = parent->rank < first;
    MPI_Comm half, bridge, made;
    CALL(Comm_split, parent->comm, low, low ? -parent->rank : parent->rank, &half);
    /* The leaders' messages must not meet a wildcard receive on the parent. */
    CALL(Comm_dup, parent->comm, &bridge);
    CALL(Intercomm_create, half, 0, bridge, low ? first : first - 1, 0, &made);
    CALL(Comm_free, &bridge);
    CALL(Comm_free, &half);
    return made;
}

struct team make_team(const struct team *parent, enum constructor constructor, dice_t dice) {
    MPI_Comm made = MPI_COMM_NULL, between;
    MPI_Request request;
    MPI_Group group;
    int rank;
    dice_t own = dice_for(dice, world_rank);
    switch (constructor) {
    case DUP:
        CALL(Comm_dup, parent->comm, &made);
        break;
    case IDUP:
        CALL(Comm_idup, parent->comm, &made, &request);
        complete_one(&own, &request);
        break;
#ifdef HAS_MPI_4
    case IDUP_WITH_INFO:
        CALL(Comm_idup_with_info, parent->comm, MPI_INFO_ENV, &made, &request);
        complete_one(&own, &request);
        break;
#endif
    case DUP_WITH_INFO:
        CALL(Comm_dup_with_info, parent->comm, MPI_INFO_NULL, &made);
        break;
    case REVERSE:
        CALL(Comm_split, parent->comm, 0, -parent->rank, &made);
        break;
    case SPLIT:
        rank = roll(&own, 100);
        CALL(Comm_split, parent->comm, roll(&own, 8) ? roll(&own, 2) : MPI_UNDEFINED, rank, &made);
        break;
    case SPLIT_TYPE:
        CALL(Comm_split_type, parent->comm, MPI_COMM_TYPE_SHARED, roll(&own, 100), MPI_INFO_NULL, &made);
        break;
    case CREATE:
    case CREATE_GROUP:
        group = subgroup(parent, &dice);
        MPI_Group_rank(group, &rank);
        if (constructor == CREATE)
            CALL(Comm_create, parent->comm, group, &made);
        else if (rank != MPI_UNDEFINED)
            CALL(Comm_create_group, parent->comm, group, 32767, &made);
        MPI_Group_free(&group);
        /* Open MPI builds it with messages that a wildcard receive on the parent would take. */
        CALL(Barrier, parent->comm);
        break;
    case CARTESIAN:
        made = cartesian(parent, &dice);
        break;
    case CARTESIAN_SUB:
        between = cartesian(parent, &dice);
        CALL(Cart_sub, between, (int[]){true, false}, &made);
        CALL(Comm_free, &between);
        break;
    case GRAPH:
        made = star(parent);
        break;
    case DIST_GRAPH:
    case DIST_GRAPH_ADJACENT:
        made = cascade(parent, constructor == DIST_GRAPH_ADJACENT);
        break;
    case INTERCOMM:
        made = intercommunicator(parent, &dice);
        break;
    case MERGE:
        between = intercommunicator(parent, &dice);
        if (between == MPI_COMM_NULL)
            break;
        CALL(Intercomm_merge, between, team_of(between).local[parent->peer[0]], &made);
        CALL(Comm_free, &between);
        break;
    case CONSTRUCTORS:
        break;
    }
    struct team team = team_of(made);
    team.has_topology = constructor >= CARTESIAN && constructor <= DIST_GRAPH_ADJACENT;
    team.has_topology |= parent->has_topology && constructor <= DUP_WITH_INFO;
    team.any_order = constructor == DIST_GRAPH || (parent->any_order && team.has_topology && constructor < CARTESIAN);
    return team;
}
