/* Every Wait and Test form. */
#include "steps.h"

enum { MAX_REQUESTS = 512 };

static void one_by_one(bool poll, int count, MPI_Request requests[], MPI_Status statuses[]) {
    for (int i = 0; i < count; i++) {
        MPI_Status *status = statuses ? &statuses[i] : MPI_STATUS_IGNORE;
        if (!poll) {
            CALL(Wait, &requests[i], status);
            continue;
        }
        for (int done = false; !done;)
            CALL(Test, &requests[i], &done, status);
        succeeded("MPI_Test");
    }
}

/* These two return how many requests they finished. */
static int any(bool poll, int count, MPI_Request requests[], MPI_Status statuses[]) {
    MPI_Status found, *status = statuses ? &found : MPI_STATUS_IGNORE;
    int index, done = true;
    if (poll)
        CALL(Testany, count, requests, &index, &done, status);
    else
        CALL(Waitany, count, requests, &index, status);
    if (done && poll)
        succeeded("MPI_Testany");
    if (done && statuses)
        statuses[index] = found;
    return done;
}

static int some(bool poll, int count, MPI_Request requests[], MPI_Status statuses[]) {
    MPI_Status found[MAX_REQUESTS];
    int indices[MAX_REQUESTS], done;
    if (poll)
        CALL(Testsome, count, requests, &done, indices, statuses ? found : MPI_STATUSES_IGNORE);
    else
        CALL(Waitsome, count, requests, &done, indices, statuses ? found : MPI_STATUSES_IGNORE);
    if (done && poll)
        succeeded("MPI_Testsome");
    REQUIRE(done != MPI_UNDEFINED);
    for (int i = 0; statuses && i < done; i++)
        statuses[indices[i]] = found[i];
    return done;
}

void complete(enum completion how, int count, MPI_Request requests[], MPI_Status statuses[]) {
    REQUIRE(count <= MAX_REQUESTS);
    int active = 0;
    for (int i = 0; i < count; i++)
        active += requests[i] != MPI_REQUEST_NULL;
    if (how == WAIT || how == TEST) {
        one_by_one(how == TEST, count, requests, statuses);
    } else if (how == WAITALL) {
        CALL(Waitall, count, requests, statuses ? statuses : MPI_STATUSES_IGNORE);
    } else if (how == TESTALL) {
        for (int done = false; !done;)
            CALL(Testall, count, requests, &done, statuses ? statuses : MPI_STATUSES_IGNORE);
        succeeded("MPI_Testall");
    } else {
        while (active > 0)
            active -= (how == WAITANY || how == TESTANY ? any : some)(how > TEST, count, requests, statuses);
    }
}

void complete_one(dice_t *dice, MPI_Request *request) {
    MPI_Status status;
    enum completion how = roll(dice, COMPLETIONS);
    complete(how, 1, request, roll(dice, 2) ? &status : NULL);
}
