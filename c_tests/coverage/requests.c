/* Requests that share a handle, are started again, cancelled, freed while active, or only looked at. */
#include "steps.h"

enum { MESSAGES = 100, ROOM = 8 };

static MPI_Comm comm;
static int other, world_other;
static int outgoing[ROOM], incoming[MESSAGES][ROOM];

static void went(const char *routine, int ints) {
    sent(routine, ints * INT_BYTES, 0);
    edge(world_other, ints * INT_BYTES);
}

static void post_receive(int slot, int tag, MPI_Request *request) {
    SIZED(Irecv, incoming[slot], ROOM, MPI_INT, other, tag, comm, request);
    received(called("MPI_Irecv(posted)"), ROOM * INT_BYTES);
}

static void send(int ints, int tag) { went(SIZED(Send, outgoing, ints, MPI_INT, other, tag, comm), ints); }

/* Small sends complete at once, and most MPIs then give them all one handle. */
static void small_messages(enum completion how) {
    MPI_Request requests[3 * MESSAGES];
    MPI_Status statuses[3 * MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        post_receive(i, i, &requests[3 * i]);
        requests[3 * i + 1] = MPI_REQUEST_NULL;
        went(SIZED(Isend, outgoing, 2, MPI_INT, other, i, comm, &requests[3 * i + 2]), 2);
        received("MPI_Irecv", 2 * INT_BYTES);
    }
    complete(how, LENGTH(requests), requests, how % 3 ? statuses : NULL);
}

static void persistent_pair(void) {
    MPI_Request pair[2];
    SIZED(Recv_init, incoming[0], ROOM, MPI_INT, other, 0, comm, &pair[0]);
    SIZED(Send_init, outgoing, 3, MPI_INT, other, 0, comm, &pair[1]);
    /* A wait on inactive requests, before the first start and after the last, completes nothing. */
    complete(WAITALL, 2, pair, NULL);
    for (int i = 0; i < 50; i++) {
        CALL(Startall, 2, pair);
        complete(i % COMPLETIONS, 2, pair, NULL);
        went("MPI_Send_init", 3);
        received("MPI_Recv_init", 3 * INT_BYTES);
    }
    complete(WAIT, 2, pair, NULL);
    CALL(Request_free, &pair[0]);
    CALL(Request_free, &pair[1]);
}

static void await_without_completing(MPI_Request request) {
    for (int done = false; !done;)
        CALL(Request_get_status, request, &done, MPI_STATUS_IGNORE);
    succeeded("MPI_Request_get_status");
}

static void cancellations(void) {
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    for (enum completion how = 0; how < COMPLETIONS; how++) {
        post_receive(0, MESSAGES, &request);
        CALL(Cancel, &request);
        complete(how, 1, &request, NULL);
    }

    /* A cancelled persistent receive can be started again. */
    SIZED(Recv_init, incoming[0], ROOM, MPI_INT, other, MESSAGES, comm, &request);
    CALL(Start, &request);
    CALL(Cancel, &request);
    complete(WAIT, 1, &request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    REQUIRE(cancelled);
    CALL(Barrier, comm);
    CALL(Start, &request);
    send(3, MESSAGES);
    complete(WAIT, 1, &request, NULL);
    received("MPI_Recv_init", 3 * INT_BYTES);
    CALL(Request_free, &request);

    /* It is too late to cancel a receive whose message has arrived. */
    post_receive(0, 1, &request);
    send(5, 1);
    await_without_completing(request);
    CALL(Cancel, &request);
    complete(WAIT, 1, &request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    REQUIRE(!cancelled);
    received("MPI_Irecv", 5 * INT_BYTES);
}

static void freed_while_active(void) {
    MPI_Request request;
    went(SIZED(Issend, outgoing, 6, MPI_INT, other, 2, comm, &request), 6);
    CALL(Request_free, &request);
    received(SIZED(Recv, incoming[0], ROOM, MPI_INT, other, 2, comm, MPI_STATUS_IGNORE), 6 * INT_BYTES);

    /* Nobody learns what this receive gets, so it books nothing. */
    post_receive(1, 3, &request);
    CALL(Request_free, &request);
    CALL(Barrier, comm);
    went(SIZED(Ssend, outgoing, 7, MPI_INT, other, 3, comm), 7);
    CALL(Barrier, comm);

    /* This one is seen to be complete before it is freed. It probably has the handle of the last. */
    post_receive(0, 4, &request);
    send(1, 4);
    await_without_completing(request);
    await_without_completing(request);
    CALL(Request_free, &request);
    received("MPI_Irecv", INT_BYTES);
}

#ifdef HAS_MPI_4_1
static void looked_at_together(void) {
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    int done, index, indices[3];
    for (int i = 1; i < 3; i++) {
        post_receive(i, 5, &requests[i]);
        send(i, 5);
        received("MPI_Irecv", i * INT_BYTES);
    }
    for (done = false; !done;)
        CALL(Request_get_status_any, 3, requests, &index, &done, MPI_STATUS_IGNORE);
    succeeded("MPI_Request_get_status_any");
    for (done = 0; !done;)
        CALL(Request_get_status_some, 3, requests, &done, indices, MPI_STATUSES_IGNORE);
    succeeded("MPI_Request_get_status_some");
    for (done = false; !done;)
        CALL(Request_get_status_all, 3, requests, &done, MPI_STATUSES_IGNORE);
    succeeded("MPI_Request_get_status_all");
    complete(WAITALL, 3, requests, NULL);
}
#endif

void request_lives(const struct team *team) {
    REQUIRE(team->size % 2 == 0);
    comm = team->comm;
    other = team->rank ^ 1;
    world_other = team->peer[other];
    for (enum completion how = 0; how < COMPLETIONS; how++)
        small_messages(how);
    persistent_pair();
    cancellations();
    freed_while_active();
#ifdef HAS_MPI_4_1
    looked_at_together();
#endif
}
