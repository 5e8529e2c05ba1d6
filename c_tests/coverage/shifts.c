/* Steps in which every rank both sends and receives: the Sendrecv family, and partitioned messages. */
#include "steps.h"

#include <stdlib.h>

struct side {
    int peer, ints;
    long bytes;
    struct type type;
    int *buffer;
};

static struct side side_of(const struct team *team, int peer, bool periodic, int ints, dice_t *dice) {
    bool null = !periodic && (peer < 0 || peer >= team->size);
    return (struct side){null ? MPI_PROC_NULL : (peer + team->size) % team->size, ints, null ? 0 : ints * INT_BYTES,
                         make_type(dice), make_buffer(ints + TYPE_MULTIPLE, 1000 * world_rank)};
}

#ifdef HAS_MPI_4
/* Around a ring, with a different number of partitions at each end. */
static void partitioned(const struct team *team, int tag, dice_t dice) {
    enum { SENT_PARTS = 6, RECEIVED_PARTS = 3 };
    int ints = TYPE_MULTIPLE + roll_ints(&dice, 7), to = (team->rank + 1) % team->size;
    int *out = make_buffer(ints, world_rank), *in = make_buffer(ints, 0);
    MPI_Request requests[2];
    CALL(Psend_init, out, SENT_PARTS, ints / SENT_PARTS, MPI_INT, to, tag, team->comm, MPI_INFO_NULL, &requests[0]);
    CALL(Precv_init, in, RECEIVED_PARTS, ints / RECEIVED_PARTS, MPI_INT, (team->rank + team->size - 1) % team->size,
         tag, team->comm, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 2; round++) {
        CALL(Startall, 2, requests);
        CALL(Pready, 0, requests[0]);
        CALL(Pready_range, 1, 3, requests[0]);
        CALL(Pready_list, 2, (int[]){5, 4}, requests[0]);
        int arrived;
        CALL(Parrived, requests[1], 0, &arrived);
        if (arrived)
            succeeded("MPI_Parrived");
        complete(WAITALL, 2, requests, NULL);
        sent("MPI_Psend_init", ints * INT_BYTES, 0);
        received("MPI_Precv_init", ints * INT_BYTES);
        edge(team->peer[to], ints * INT_BYTES);
    }
    CALL(Request_free, &requests[0]);
    CALL(Request_free, &requests[1]);
    digest(in, ints);
    free(out);
    free(in);
}
#endif

#define TWO_BUFFERS                                                                                                    \
    out.buffer, out.ints / out.type.ints, out.type.handle, out.peer, tag, in.buffer,                                   \
        (in.ints + spare) / in.type.ints, in.type.handle, in.peer, tag, team->comm
#define ONE_BUFFER out.buffer, out.ints / out.type.ints, out.type.handle, out.peer, tag, in.peer, tag, team->comm

void shift(const struct team *team, enum shift how, bool periodic, int tag, dice_t dice) {
    bool replace = how == SENDRECV_REPLACE;
    int spare = TYPE_MULTIPLE;
#ifdef HAS_MPI_4
    if (how == PARTITIONED) {
        if (team->size > 1)
            partitioned(team, tag, dice);
        return;
    }
    replace |= how == ISENDRECV_REPLACE;
#endif
    /* With MPI_PROC_NULL, the Isendrecv of an old MPICH can hang. */
    periodic |= OLD_MPICH && how > SENDRECV_REPLACE;
    dice_t ours = dice_for(dice, replace ? 0 : team->rank);
    dice_t theirs = dice_for(dice, replace ? 0 : (team->rank + team->size - 1) % team->size);
    struct side out = side_of(team, team->rank + 1, periodic, roll_ints(&ours, 10), &ours);
    struct side in = side_of(team, team->rank - 1, periodic, roll_ints(&theirs, 10), &ours);
    if (OLD_MPICH && how > SENDRECV_REPLACE) {
        /* Its Isendrecv releases a derived type once too often. */
        free_type(&out.type);
        free_type(&in.type);
        out.type = in.type = PLAIN_INT;
    }
#ifndef OPEN_MPI
    /* MPICH leaves the status of an Isendrecv empty, so only the size of the buffer can be known. */
    spare = how > SENDRECV_REPLACE ? 0 : spare;
#endif
    MPI_Status kept, *status = roll(&dice, 2) ? &kept : MPI_STATUS_IGNORE;
    const char *routine;
    if (how <= SENDRECV_REPLACE) {
        routine = replace ? SIZED(Sendrecv_replace, ONE_BUFFER, status) : SIZED(Sendrecv, TWO_BUFFERS, status);
    } else {
#ifdef HAS_MPI_4
        MPI_Request request;
        routine = replace ? SIZED(Isendrecv_replace, ONE_BUFFER, &request) : SIZED(Isendrecv, TWO_BUFFERS, &request);
        complete_one(&dice, &request);
#else
        abort();
#endif
    }
    sent(routine, out.bytes, in.bytes);
    if (out.peer != MPI_PROC_NULL)
        edge(team->peer[out.peer], out.bytes);
    /* Only what arrived: from MPI_PROC_NULL, MPICH 5's Isendrecv_replace fills the buffer with rubbish. */
    digest(replace ? out.buffer : in.buffer, in.bytes / INT_BYTES);
    free_type(&out.type);
    free_type(&in.type);
    free(out.buffer);
    free(in.buffer);
}
