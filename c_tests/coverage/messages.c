/* Point-to-point messages in every mode and form.
 *
 * Nothing deadlocks: early receives are posted first, and then all ranks go through the messages in one order.
 */
#include "steps.h"

#include <stdlib.h>

/* One end of a message. */
struct end {
    bool ours;
    /* A rank of the communicator, a wildcard or MPI_PROC_NULL. */
    int peer, tag;
    struct type type;
    int *buffer;
    MPI_Request *request;
    const char *routine;
};

struct message {
    struct manner manner;
    int from, to, ints, room, tag;
    bool ignore_status, free_type_early;
    struct end send, receive;
};

static void plan(struct message *m, const struct team *team, dice_t dice) {
    m->from = team->member[roll(&dice, team->members)];
    do
        m->to = team->member[roll(&dice, team->members)];
    while (team->inter && team->local[m->to] == team->local[m->from]);
    /* Open MPI 4.1 garbles a long buffered message when it is started again. */
    m->ints = roll_ints(&dice, m->manner.mode == BUFFERED && m->manner.form == PERSISTENT ? 4 : 12);
    m->room = m->ints + roll_ints(&dice, 8);
    m->ignore_status = roll(&dice, 2);
    m->free_type_early = roll(&dice, 2);
    if (m->manner.mode == READY && m->manner.receipt > RECV_INIT)
        m->manner.receipt = roll(&dice, 2) ? IRECV : RECV_INIT;
    if (m->from == m->to && m->manner.form == BLOCKING && m->manner.receipt > RECV_INIT)
        m->manner.form = NONBLOCKING;

    m->send = (struct end){.ours = m->from == world_rank, .peer = team->address[m->to], .tag = m->tag};
    m->receive = (struct end){.ours = m->to == world_rank, .peer = team->address[m->from], .tag = m->tag};
    if (roll(&dice, 10) == 0)
        m->send.peer = m->receive.peer = MPI_PROC_NULL;
    else if (roll(&dice, 3) == 0)
        m->receive.peer = MPI_ANY_SOURCE;
    m->send.type = make_type(&dice);
    m->receive.type = make_type(&dice);
    /* Half of the time the last item of the receive's type may be filled only in part. */
    if (m->ints > 0 && roll(&dice, 2))
        m->ints -= m->send.type.ints;
    m->send.buffer = make_buffer(m->ints, m->tag);
    m->receive.buffer = make_buffer(m->room, -1000000);
}

/* Any tag is safe for the only message between a pair: later ones cannot overtake it. */
static void loosen_tag(struct message *m, const struct message all[], int count) {
    int alike = 0;
    for (int i = 0; i < count; i++)
        alike += all[i].from == m->from && all[i].to == m->to;
    if (alike == 1 && m->receive.peer != MPI_ANY_SOURCE)
        m->receive.tag = MPI_ANY_TAG;
}

/* MPICH never reports such a request to the forms that pick among several. */
static bool persistent_and_null(const struct message *m) {
    return m->send.peer == MPI_PROC_NULL && (m->manner.form == PERSISTENT || m->manner.receipt == RECV_INIT);
}

static void start(MPI_Request *request, bool as_array) {
    if (as_array)
        CALL(Startall, 1, request);
    else
        CALL(Start, request);
}

#define SEND(Blocking, Nonblocking)                                                                                    \
    (m->manner.form == BLOCKING      ? SIZED(Blocking, ARGUMENTS)                                                      \
     : m->manner.form == NONBLOCKING ? SIZED(Nonblocking, ARGUMENTS, end->request)                                     \
                                     : SIZED(Blocking##_init, ARGUMENTS, end->request))
#define ARGUMENTS end->buffer, m->ints / end->type.ints, end->type.handle, end->peer, end->tag, comm

static void post_send(struct message *m, MPI_Comm comm) {
    struct end *end = &m->send;
    if (m->manner.form != PERSISTENT || !end->routine)
        end->routine = m->manner.mode == STANDARD      ? SEND(Send, Isend)
                       : m->manner.mode == BUFFERED    ? SEND(Bsend, Ibsend)
                       : m->manner.mode == SYNCHRONOUS ? SEND(Ssend, Issend)
                                                       : SEND(Rsend, Irsend);
    if (m->manner.form == PERSISTENT)
        start(end->request, m->tag % 2);
    sent(end->routine, end->peer == MPI_PROC_NULL ? 0 : m->ints * INT_BYTES, 0);
    if (end->peer != MPI_PROC_NULL)
        edge(m->to, m->ints * INT_BYTES);
}

static void post_receive(struct message *m, MPI_Comm comm) {
    struct end *end = &m->receive;
    MPI_Datatype type = end->type.handle;
    MPI_Status kept, *status = m->ignore_status ? MPI_STATUS_IGNORE : &kept;
    MPI_Message matched;
    int count = m->room / end->type.ints, found = false;
    bool null = end->peer == MPI_PROC_NULL;
    switch (m->manner.receipt) {
    case IRECV:
        end->routine = SIZED(Irecv, end->buffer, count, type, end->peer, end->tag, comm, end->request);
        received(called("MPI_Irecv(posted)"), null ? 0 : m->room * INT_BYTES);
        break;
    case RECV_INIT:
        if (!end->routine)
            end->routine = SIZED(Recv_init, end->buffer, count, type, end->peer, end->tag, comm, end->request);
        start(end->request, m->tag % 2);
        break;
    case MPROBE:
        CALL(Mprobe, end->peer, end->tag, comm, &matched, status);
        end->routine = SIZED(Mrecv, end->buffer, count, type, &matched, status);
        break;
    case IMPROBE:
        while (!found)
            CALL(Improbe, end->peer, end->tag, comm, &found, &matched, status);
        succeeded("MPI_Improbe");
        end->routine = SIZED(Imrecv, end->buffer, count, type, &matched, end->request);
        break;
    default:
        if (m->manner.receipt == PROBE)
            CALL(Probe, end->peer, end->tag, comm, status);
        if (m->manner.receipt == IPROBE) {
            while (!found)
                CALL(Iprobe, end->peer, end->tag, comm, &found, status);
            succeeded("MPI_Iprobe");
        }
        end->routine = SIZED(Recv, end->buffer, count, type, end->peer, end->tag, comm, status);
        REQUIRE(m->ignore_status || null || kept.MPI_TAG == m->tag);
    }
    received(end->routine, null ? 0 : m->ints * INT_BYTES);
}

static void post_all(struct message messages[], int count, MPI_Comm comm) {
    bool any_ready = false;
    for (struct message *m = messages; m < messages + count; m++) {
        any_ready |= m->manner.mode == READY;
        if (m->receive.ours && m->manner.receipt <= RECV_INIT)
            post_receive(m, comm);
    }
    if (any_ready)
        CALL(Barrier, comm);
    for (struct message *m = messages; m < messages + count; m++) {
        if (m->send.ours)
            post_send(m, comm);
        if (m->receive.ours && m->manner.receipt > RECV_INIT)
            post_receive(m, comm);
    }
}

static void check_and_free(struct message *m) {
    if (m->receive.ours && m->receive.peer != MPI_PROC_NULL)
        for (int i = 0; i < m->ints; i++)
            REQUIRE(m->receive.buffer[i * m->receive.type.stride] == m->tag + i * m->send.type.stride);
    for (int side = 0; side < 2; side++) {
        struct end *end = side ? &m->send : &m->receive;
        if (*end->request != MPI_REQUEST_NULL)
            CALL(Request_free, end->request);
        free_type(&end->type);
        free(end->buffer);
    }
}

void send_messages(const struct team *team, int count, const struct manner manners[], int tag, dice_t dice) {
    struct message messages[MAX_MESSAGES];
    MPI_Request requests[2 * MAX_MESSAGES];
    MPI_Status statuses[2 * MAX_MESSAGES];
    for (int i = 0; i < count; i++) {
        messages[i] = (struct message){.manner = manners[i], .tag = tag + i};
        plan(&messages[i], team, dice_for(dice, i));
        messages[i].send.request = &requests[2 * i];
        messages[i].receive.request = &requests[2 * i + 1];
        requests[2 * i] = requests[2 * i + 1] = MPI_REQUEST_NULL;
    }
    for (int i = 0; i < count; i++)
        loosen_tag(&messages[i], messages, count);

    /* A short-lived communicator is freed while its requests are pending, and so are some of the types.
     * Open MPI 4.1 hangs if that is done to an intercommunicator, and Intel MPI crashes. */
    MPI_Comm comm = team->comm;
    bool short_lived = roll(&dice, 4) == 0 && !team->inter && !INTEL_MPI;
    if (short_lived)
        CALL(Comm_dup, team->comm, &comm);
    dice_t own = dice_for(dice, MAX_MESSAGES + world_rank);
    for (int rounds = 1 + roll(&dice, 3); rounds > 0; rounds--) {
        post_all(messages, count, comm);
        for (int i = 0; rounds == 1 && i < count; i++)
            if (messages[i].free_type_early) {
                free_type(&messages[i].send.type);
                free_type(&messages[i].receive.type);
            }
        if (rounds == 1 && short_lived)
            CALL(Comm_free, &comm);
        enum completion how = roll(&own, COMPLETIONS);
        for (int i = 0; i < count; i++)
            if (persistent_and_null(&messages[i]))
                how = WAIT;
        complete(how, 2 * count, requests, roll(&own, 2) ? statuses : NULL);
    }
    for (int i = 0; i < count; i++)
        check_and_free(&messages[i]);
}

void funnel(const struct team *team, dice_t dice) {
    enum { BITS = 9, ROOM = TYPE_MULTIPLE << BITS };
    int sink = team->member[roll(&dice, team->members)], senders = 0;
    bool blocking = roll(&dice, 2);
    int *buffer = make_buffer(MAX_RANKS * ROOM, 0);
    MPI_Request requests[MAX_RANKS];
    for (int i = 0; i < team->members; i++) {
        int from = team->member[i], ints = roll_ints(&dice, BITS), *room = buffer + i * ROOM;
        if (from == sink || (team->inter && team->local[from] == team->local[sink]))
            continue;
        if (world_rank == from) {
            sent(SIZED(Send, buffer, ints, MPI_INT, team->address[sink], from, team->comm), ints * INT_BYTES, 0);
            edge(sink, ints * INT_BYTES);
        } else if (world_rank == sink && blocking) {
            /* Which message this receive gets is not known, but the totals are. */
            received(SIZED(Recv, room, ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, team->comm, MPI_STATUS_IGNORE),
                     ints * INT_BYTES);
        } else if (world_rank == sink) {
            MPI_Request *request = &requests[senders++];
            received(SIZED(Irecv, room, ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, team->comm, request),
                     ints * INT_BYTES);
            received(called("MPI_Irecv(posted)"), ROOM * INT_BYTES);
        }
    }
    complete(roll(&dice, COMPLETIONS), senders, requests, NULL);
    /* Keeps later messages away from the wildcards. */
    CALL(Barrier, team->comm);
    free(buffer);
}
