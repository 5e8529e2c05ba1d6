/* Dice, datatypes and buffers. */
#include "steps.h"

#include <stdlib.h>

/* Knuth's 64-bit linear congruential generator, of which only the high bits are good. */
int roll(dice_t *dice, int sides) {
    *dice = *dice * 6364136223846793005u + 1442695040888963407u;
    return (int)((*dice >> 33) % (unsigned)sides);
}

dice_t dice_for(dice_t dice, int thing) {
    dice += (dice_t)thing;
    for (int round = 0; round < 3; round++) {
        roll(&dice, 1);
        dice ^= dice >> 29;
    }
    return dice;
}

struct type make_type(dice_t *dice) {
    static const int sizes[] = {1, 2, 3, TYPE_MULTIPLE};
    struct type type = {MPI_INT, sizes[roll(dice, LENGTH(sizes))], 1};
    MPI_Datatype part;
    switch (roll(dice, 4)) {
    case 0:
        type.ints = 1;
        return type;
    case 1:
        MPI_Type_contiguous(type.ints, MPI_INT, &type.handle);
        break;
    case 2:
        /* Its extent is twice its size. */
        type.stride = 2;
        MPI_Type_vector(type.ints, 1, 2, MPI_INT, &part);
        MPI_Type_create_resized(part, 0, 2 * type.ints * INT_BYTES, &type.handle);
        MPI_Type_free(&part);
        break;
    default:
        /* The duplicate of a committed type needs no commit. */
        MPI_Type_contiguous(type.ints, MPI_INT, &part);
        MPI_Type_commit(&part);
        MPI_Type_dup(part, &type.handle);
        MPI_Type_free(&part);
        return type;
    }
    MPI_Type_commit(&type.handle);
    return type;
}

void free_type(struct type *type) {
    if (type->handle != MPI_INT && type->handle != MPI_DATATYPE_NULL)
        MPI_Type_free(&type->handle);
}

int roll_ints(dice_t *dice, int bits) {
    int sides = 2 << roll(dice, bits);
    return TYPE_MULTIPLE * roll(dice, sides);
}

int *make_buffer(long ints, int seed) {
    int *buffer = malloc((size_t)(2 * ints + 1) * sizeof *buffer);
    REQUIRE(buffer);
    for (long i = 0; i <= 2 * ints; i++)
        buffer[i] = seed + (int)i;
    return buffer;
}
