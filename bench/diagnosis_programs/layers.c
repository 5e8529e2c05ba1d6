#include "layers.h"
#include <mpi.h>

static int pattern, rank, ranks;
static MPI_Comm role;

void start_layers(int chosen) {
    pattern = chosen;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_split(MPI_COMM_WORLD, rank >= ranks / 2, rank, &role);
}

static double halo(double value) {
    double left = 0, right = 0;
    MPI_Request requests[4] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[4];
    if (rank > 0) {
        MPI_Irecv(&left, 1, MPI_DOUBLE, rank - 1, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(&value, 1, MPI_DOUBLE, rank - 1, 1, MPI_COMM_WORLD, &requests[1]);
    }
    if (rank < ranks - 1) {
        MPI_Irecv(&right, 1, MPI_DOUBLE, rank + 1, 1, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(&value, 1, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD, &requests[3]);
    }
    MPI_Waitall(4, requests, statuses);
    return left + right;
}

static double pipeline(double value) {
    if (rank < ranks - 1)
        MPI_Send(&value, 1, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD);
    if (rank > 0)
        MPI_Recv(&value, 1, MPI_DOUBLE, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

static double farm(double value) {
    if (rank > 0) {
        MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        MPI_Recv(&value, 1, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return value;
    }
    for (int worker = 1; worker < ranks; worker++)
        MPI_Recv(&value, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int worker = 1; worker < ranks; worker++)
        MPI_Send(&value, 1, MPI_DOUBLE, worker, 1, MPI_COMM_WORLD);
    return value;
}

static double two_roles(double value) {
    int partner = (rank + ranks / 2) % ranks;
    if (rank < ranks / 2) {
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, role);
        MPI_Send(&value, 1, MPI_DOUBLE, partner, 0, MPI_COMM_WORLD);
        MPI_Recv(&value, 1, MPI_DOUBLE, partner, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Barrier(role);
        MPI_Sendrecv_replace(&value, 1, MPI_DOUBLE, partner, 1, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return value;
}

double exchange(int layers, double value) {
    if (layers > 1) {
        /* The store keeps this frame on the stack. */
        volatile double result = exchange(layers - 1, value);
        return result;
    }
    switch (pattern) {
    case HALO:
        return halo(value);
    case PIPELINE:
        return pipeline(value);
    case FARM:
        return farm(value);
    case TWO_ROLES:
        return two_roles(value);
    default:
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        return value;
    }
}
