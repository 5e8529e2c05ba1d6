/* Steps of communication that tally themselves. every.c takes each in turn, and random.c takes them by chance.
 *
 * All members of a communicator take a step with the same arguments and the same dice, so each knows the whole plan.
 */
#ifndef STEPS_H
#define STEPS_H

#include "tally.h"

#include <stdint.h>

/* data.c */

typedef uint64_t dice_t;
/* A number from 0 to sides - 1. */
int roll(dice_t *dice, int sides);
/* Dice of their own for one of many things, so that ranks that skip it stay in step. */
dice_t dice_for(dice_t dice, int thing);

/* Every type is made of ints, so that the two ends of a message can use different ones. */
struct type {
    MPI_Datatype handle;
    int ints;
    /* The distance in memory from one int to the next. */
    int stride;
};
#define PLAIN_INT ((struct type){MPI_INT, 1, 1})
/* The size of every type divides this many ints. */
enum { TYPE_MULTIPLE = 6 };
struct type make_type(dice_t *dice);
void free_type(struct type *type);
/* A multiple of TYPE_MULTIPLE, often 0, and below 2 to the power of `bits` times that. */
int roll_ints(dice_t *dice, int bits);
/* A buffer with room for that many ints in any type, filled with values that depend on the seed. */
int *make_buffer(long ints, int seed);

/* communicators.c */

struct team {
    MPI_Comm comm;
    bool inter;
    /* MPI_Topo_test cannot tell: Open MPI's Comm_create_group copies a parent's topology that no longer fits. */
    bool has_topology;
    /* MPI_Dist_graph_create may order the neighbours differently in each run. */
    bool any_order;
    int rank, size;
    /* The world ranks of those that can be addressed: the remote group of an intercommunicator. */
    int peers, peer[MAX_RANKS];
    /* The world ranks of both groups, in ascending order. */
    int members, member[MAX_RANKS];
    /* By world rank: the rank within its own group, and whether that group is ours. */
    int address[MAX_RANKS];
    bool local[MAX_RANKS];
};
struct team team_of(MPI_Comm comm);
void free_team(struct team *team);

enum constructor {
    DUP, IDUP, DUP_WITH_INFO, REVERSE, SPLIT, SPLIT_TYPE, CREATE, CREATE_GROUP, CARTESIAN, CARTESIAN_SUB, GRAPH,
    DIST_GRAPH, DIST_GRAPH_ADJACENT, INTERCOMM, MERGE,
#ifdef HAS_MPI_4
    IDUP_WITH_INFO,
#endif
    CONSTRUCTORS
};
/* The parent is an intracommunicator. Ranks that are left out get MPI_COMM_NULL. */
struct team make_team(const struct team *parent, enum constructor constructor, dice_t dice);

/* completion.c */

enum completion { WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, COMPLETIONS };
/* The requests are active or null. The statuses may be NULL, to have them ignored. */
void complete(enum completion how, int count, MPI_Request requests[], MPI_Status statuses[]);
void complete_one(dice_t *dice, MPI_Request *request);

/* messages.c */

enum form {
    BLOCKING, NONBLOCKING, PERSISTENT, FORMS,
#ifdef HAS_MPI_4
    COLLECTIVE_FORMS = FORMS
#else
    COLLECTIVE_FORMS = PERSISTENT
#endif
};
enum mode { STANDARD, BUFFERED, SYNCHRONOUS, READY, MODES };
enum receipt { IRECV, RECV_INIT, RECV, PROBE, IPROBE, MPROBE, IMPROBE, RECEIPTS };

enum { MAX_MESSAGES = 12 };
struct manner {
    enum mode mode;
    enum form form;
    enum receipt receipt;
};
/* One message in each manner, between members that the dice choose. Tags start at `tag`. */
void send_messages(const struct team *team, int count, const struct manner manners[], int tag, dice_t dice);
/* Every peer sends to one member, which receives from any source with any tag. */
void funnel(const struct team *team, dice_t dice);

/* requests.c */

/* The unusual lives of requests, between pairs of ranks. */
void request_lives(const struct team *team);

/* shifts.c */

enum shift {
    SENDRECV, SENDRECV_REPLACE,
#ifdef HAS_MPI_4
    ISENDRECV, ISENDRECV_REPLACE, PARTITIONED,
#endif
    SHIFTS
};
/* Each rank of an intracommunicator sends to the next. Unless it is periodic, MPI_PROC_NULL lies past the ends. */
void shift(const struct team *team, enum shift how, bool periodic, int tag, dice_t dice);

/* collectives.c */

enum collective {
    BARRIER, BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW, REDUCE,
    ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, SCAN, EXSCAN, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLV, NEIGHBOR_ALLTOALLW, COLLECTIVES
};
/* Does nothing where the standard does not define the operation on such a communicator. */
void collective(const struct team *team, enum collective which, enum form form, bool in_place, dice_t dice);

/* one_sided.c */

enum window { WIN_CREATE, WIN_ALLOCATE, WIN_ALLOCATE_SHARED, WIN_CREATE_DYNAMIC, WINDOWS };
/* Every transfer under every kind of synchronization, on a new window of an intracommunicator. */
void one_sided(const struct team *team, enum window window, dice_t dice);

/* files.c */

void file_io(const struct team *team);

#endif
