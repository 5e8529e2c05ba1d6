/* `every CHAPTER...` calls each routine of those chapters of the standard, and keeps its own count. */
#include "steps.h"

#include <stdlib.h>
#include <string.h>

static dice_t dice;

static dice_t fresh_dice(void) { return dice_for(dice, roll(&dice, 1 << 30)); }

static void messages_on(const struct team *team) {
    int tag = 0;
    for (enum mode mode = 0; mode < MODES; mode++)
        for (enum form form = 0; form < FORMS; form++) {
            struct manner manners[RECEIPTS];
            for (enum receipt receipt = 0; receipt < RECEIPTS; receipt++)
                manners[receipt] = (struct manner){mode, form, receipt};
            send_messages(team, RECEIPTS, manners, tag += RECEIPTS, fresh_dice());
        }
    funnel(team, fresh_dice());
}

static void point_to_point(const struct team *team) {
    enum { BSEND_BYTES = 8 << 20 };
    void *attached = malloc(BSEND_BYTES);
    MPI_Buffer_attach(attached, BSEND_BYTES);
    messages_on(team);
    struct team inter = make_team(team, INTERCOMM, fresh_dice());
    messages_on(&inter);
    free_team(&inter);
    for (enum shift how = 0; how < SHIFTS; how++)
        for (int periodic = 0; periodic < 2; periodic++)
            shift(team, how, periodic, 1000 + 2 * how + periodic, fresh_dice());
    count_t size;
    SIZED(Buffer_detach, &attached, &size);
    free(attached);
}

/* The collectives from `first` on, in every form. The second time they are in place, or have another root. */
static void collectives_on(const struct team *parent, enum constructor constructor, enum collective first) {
    struct team team = make_team(parent, constructor, fresh_dice());
    for (enum collective which = first; which < COLLECTIVES; which++)
        for (enum form form = 0; form < COLLECTIVE_FORMS; form++)
            for (int again = 0; again < 2; again++)
                collective(&team, which, form, again, fresh_dice());
    free_team(&team);
}

static void collectives(const struct team *team) {
    int sum = 1;
    SIZED(Reduce_local, &(int){2}, &sum, 1, MPI_INT, MPI_SUM);
    REQUIRE(sum == 3);
    collectives_on(team, DUP, BARRIER);
    collectives_on(team, INTERCOMM, BARRIER);
}

static void neighborhoods(const struct team *team) {
    collectives_on(team, CARTESIAN, NEIGHBOR_ALLGATHER);
    collectives_on(team, GRAPH, NEIGHBOR_ALLGATHER);
    collectives_on(team, DIST_GRAPH_ADJACENT, NEIGHBOR_ALLGATHER);
}

/* Edges show whether the members of each new communicator are known by their world ranks. */
static void communicators(const struct team *parent) {
    CALL(Comm_set_info, parent->comm, MPI_INFO_ENV);
    for (enum constructor constructor = 0; constructor < CONSTRUCTORS; constructor++) {
        struct team team = make_team(parent, constructor, fresh_dice());
        dice_t funnel_dice = fresh_dice();
        if (team.comm != MPI_COMM_NULL)
            funnel(&team, funnel_dice);
        free_team(&team);
    }
}

static void windows(const struct team *team) {
    for (enum window window = 0; window < WINDOWS; window++)
        one_sided(team, window, fresh_dice());
}

/* Positions start above 0, so that only the step counts. */
static void packing(const struct team *team) {
    long values[5] = {1, 2, 3, 4, 5}, back[5];
    char packed[256];
    count_t position = 16;
    sent(SIZED(Pack, values, 5, MPI_LONG, packed, sizeof packed, &position, team->comm), sizeof values, 0);
    position = 16;
    received(SIZED(Unpack, packed, sizeof packed, &position, back, 3, MPI_LONG, team->comm), 3 * sizeof(long));
    REQUIRE(back[2] == 3);

    double reals[7] = {0.5, 1.5}, reals_back[2];
#ifdef LARGE
    MPI_Count place = 8;
#else
    MPI_Aint place = 8;
#endif
    sent(SIZED(Pack_external, "external32", reals, 7, MPI_DOUBLE, packed, sizeof packed, &place), sizeof reals, 0);
    place = 8;
    received(SIZED(Unpack_external, "external32", packed, sizeof packed, &place, reals_back, 2, MPI_DOUBLE),
             sizeof reals_back);
    REQUIRE(reals_back[1] == 1.5);
}

/* The last rank accepts the others. Both groups are of this world, so their messages make edges. */
static void connection(const struct team *team) {
    char port[MPI_MAX_PORT_NAME] = "";
    bool server = team->rank == team->size - 1;
    MPI_Comm side, joined;
    CALL(Comm_split, team->comm, server, 0, &side);
    if (server)
        CALL(Open_port, MPI_INFO_NULL, port);
    CALL(Bcast, port, sizeof port, MPI_CHAR, team->size - 1, team->comm);
    if (server) {
        sent("MPI_Bcast", sizeof port, 0);
        CALL(Comm_accept, port, MPI_INFO_NULL, 0, side, &joined);
        CALL(Close_port, port);
    } else {
        received_unbinned("MPI_Bcast", sizeof port);
        CALL(Comm_connect, port, MPI_INFO_NULL, 0, side, &joined);
    }
    struct team both = team_of(joined);
    for (int i = 0; i < 4; i++)
        funnel(&both, fresh_dice());
    collective(&both, ALLREDUCE, BLOCKING, false, fresh_dice());
    CALL(Comm_disconnect, &joined);
    CALL(Comm_free, &side);
}

#ifdef HAS_MPI_4
static void session(void) {
    MPI_Session session;
    MPI_Group all, backwards;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{world_size - 1, 0, -1}}, &backwards);
    CALL(Comm_create_from_group, backwards, "org.example.every", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    /* Groups of a session cannot be compared with those of the world, so this is not a team. */
    int value = 0;
    sent(SIZED(Sendrecv_replace, &value, 1, MPI_INT, (world_size - world_rank) % world_size, 0, MPI_ANY_SOURCE, 0, comm,
               MPI_STATUS_IGNORE),
         INT_BYTES, INT_BYTES);
    edge((world_rank + world_size - 1) % world_size, INT_BYTES);
    CALL(Comm_free, &comm);
    MPI_Group_free(&backwards);
    MPI_Group_free(&all);
    MPI_Session_finalize(&session);
}
#endif

#ifdef HAS_MPI_4_1
static void buffer_flushes(const struct team *team) {
    MPI_Request request;
    void *attached;
    count_t size;
    char room[2][4096];
    MPI_Buffer_attach(room[0], sizeof room[0]);
    MPI_Comm_attach_buffer(team->comm, room[1], sizeof room[1]);
    CALL(Buffer_flush);
    CALL(Comm_flush_buffer, team->comm);
    CALL(Buffer_iflush, &request);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
    CALL(Comm_iflush_buffer, team->comm, &request);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
    SIZED(Comm_detach_buffer, team->comm, &attached, &size);
    SIZED(Buffer_detach, &attached, &size);
}
#endif

/* What MPI 4.0 and 4.1 added that belongs to no other step. */
static void recent(const struct team *team) {
    (void)team;
#ifdef HAS_MPI_4
    session();
#endif
#ifdef HAS_MPI_4_1
    buffer_flushes(team);
#endif
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(const struct team *);
    } chapters[] = {
        {"point-to-point", point_to_point}, {"collectives", collectives}, {"neighborhoods", neighborhoods},
        {"communicators", communicators},   {"one-sided", windows},       {"files", file_io},
        {"packing", packing},               {"connection", connection},
        {"requests", request_lives},        {"recent", recent},
    };
    tally_begin();
    /* In reversed order, no rank of a job of even size can be mistaken for its world rank. */
    struct team world = team_of(MPI_COMM_WORLD), reversed = make_team(&world, REVERSE, 0);
    for (int i = 1; i < argc; i++) {
        int chapter = 0;
        while (strcmp(chapters[chapter].name, argv[i]) != 0)
            REQUIRE(++chapter < LENGTH(chapters));
        dice = chapter;
        chapters[chapter].run(&reversed);
    }
    free_team(&reversed);
    tally_end();
}
