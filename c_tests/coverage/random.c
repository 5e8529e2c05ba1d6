/* `random SEED STEPS` makes up a legal program from the seed, runs it, and keeps its own count. */
#include "steps.h"

#include <stdlib.h>

/* The first two teams are the world and MPI_COMM_SELF; the others come and go. */
enum { FIXED_TEAMS = 2, TEAMS = 7, BSEND_BYTES = 16 << 20 };

static void random_messages(const struct team *team, int tag, dice_t dice) {
    struct manner manners[MAX_MESSAGES];
    int count = 1 + roll(&dice, MAX_MESSAGES);
    for (int i = 0; i < count; i++) {
        manners[i].mode = roll(&dice, MODES);
        manners[i].form = roll(&dice, FORMS);
        manners[i].receipt = roll(&dice, RECEIPTS);
    }
    send_messages(team, count, manners, tag, dice);
}

static void step(struct team teams[], int tag, dice_t dice) {
    const struct team *team = &teams[roll(&dice, 3) ? roll(&dice, TEAMS) : 0];
    int action = roll(&dice, 20), choice = roll(&dice, 1 << 20);
    /* An old MPICH hangs in a persistent collective that follows other kinds of request. */
    enum form form = roll(&dice, OLD_MPICH ? PERSISTENT : COLLECTIVE_FORMS);
    bool flag = roll(&dice, 2), intra = team->comm != MPI_COMM_NULL && !team->inter;
    if (action < 4) {
        struct team *slot = &teams[FIXED_TEAMS + roll(&dice, TEAMS - FIXED_TEAMS)];
        struct team made = intra ? make_team(team, choice % CONSTRUCTORS, dice) : team_of(MPI_COMM_NULL);
        free_team(slot);
        *slot = made;
    } else if (team->comm == MPI_COMM_NULL) {
        return;
    } else if (action < 9) {
        random_messages(team, tag, dice);
    } else if (action < 10) {
        funnel(team, dice);
    } else if (action < 12 && intra) {
        shift(team, choice % SHIFTS, flag, tag, dice);
    } else {
        collective(team, choice % COLLECTIVES, form, flag, dice);
    }
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    dice_t dice = dice_for(0, atoi(argv[1]));
    int steps = atoi(argv[2]), size;
    /* Every message has a tag of its own, and an MPI need offer no more than these. */
    REQUIRE(steps * MAX_MESSAGES < 32767);
    tally_begin();
    void *attached = malloc(BSEND_BYTES);
    MPI_Buffer_attach(attached, BSEND_BYTES);

    struct team teams[TEAMS] = {team_of(MPI_COMM_WORLD), team_of(MPI_COMM_SELF)};
    for (int i = FIXED_TEAMS; i < TEAMS; i++)
        teams[i] = team_of(MPI_COMM_NULL);
    for (int i = 0; i < steps; i++)
        step(teams, i * MAX_MESSAGES, dice_for(dice, i));
    for (int i = FIXED_TEAMS; i < TEAMS; i++)
        free_team(&teams[i]);

    CALL(Buffer_detach, &attached, &size);
    free(attached);
    tally_end();
}
