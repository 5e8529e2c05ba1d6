! Every kind of point-to-point call between 2 ranks, as in all_pair.c. Rank 1 returns what it gets.
#include "binding.h"
module exchanges
    use binding
    implicit none
    integer, parameter :: room = 2000, short = 400, long = 666
    real, asynchronous :: outgoing(room), incoming(room)
    HANDLE(MPI_Comm) :: world, duplicate
    HANDLE(MPI_Request) :: requests(2)
    STATUS_TYPE :: status
    STATUSES(2) :: statuses
    integer :: rank, other, tag, length, index, indices(2), finished
    logical :: done
contains
    subroutine step(number, items, exchange)
        integer, intent(in) :: number, items
        interface
            subroutine exchange()
            end subroutine
        end interface
        integer :: i
        tag = number
        length = items
        incoming = 0
        outgoing = 0
        if (rank == 0) outgoing = [(real(i + room * tag), i = 1, room)]
        requests = MPI_REQUEST_NULL
        call exchange()
    end subroutine

    ! Checks a receive, and makes what it got the next thing to send.
    subroutine check(arrived)
        STATUS_TYPE, intent(in) :: arrived
        integer :: count, i
        call MPI_Get_count(arrived, MPI_REAL, count IERROR)
        call require(FIELD(arrived, MPI_SOURCE) == other, 'the source is right')
        call require(FIELD(arrived, MPI_TAG) == tag .and. count == length, 'the tag and count are right')
        call require(all(nint(incoming(:length)) == [(i + room * tag, i = 1, length)]), 'the values are right')
        if (rank == 1) outgoing = incoming
    end subroutine

    subroutine receive()
        call MPI_Recv(incoming, room, MPI_REAL, MPI_ANY_SOURCE, MPI_ANY_TAG, world, status IERROR)
        call check(status)
    end subroutine

    subroutine post_receive()
        call MPI_Irecv(incoming, room, MPI_REAL, MPI_ANY_SOURCE, MPI_ANY_TAG, world, requests(1) IERROR)
    end subroutine

    subroutine send()
        call MPI_Send(outgoing, length, MPI_REAL, other, tag, world IERROR)
    end subroutine

    subroutine test_receive()
        do
            call MPI_Test(requests(1), done, status IERROR)
            if (done) exit
        end do
        call check(status)
    end subroutine

    subroutine test_any()
        do
            call MPI_Testany(1, requests, index, done, status IERROR)
            if (done) exit
        end do
    end subroutine

    subroutine standard()
        if (rank == 1) call receive()
        call send()
        if (rank == 0) call receive()
    end subroutine

    subroutine ready()
        real :: nothing(1)
        if (rank == 0) then
            call MPI_Recv(nothing, 0, MPI_REAL, other, tag, world, status IERROR)
            call MPI_Rsend(outgoing, length, MPI_REAL, other, tag, world IERROR)
            call MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, status IERROR)
            call receive()
        else
            call post_receive()
            call MPI_Send(outgoing, 0, MPI_REAL, other, tag, world IERROR)
            call MPI_Wait(requests(1), status IERROR)
            call check(status)
            call send()
        end if
    end subroutine

    subroutine synchronous()
        if (rank == 0) then
            call MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, done, status IERROR)
            call require(.not. done, 'nothing has been sent yet')
        else
            call receive()
        end if
        call MPI_Ssend(outgoing, length, MPI_REAL, other, tag, world IERROR)
        if (rank == 1) return
        do
            call MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, done, status IERROR)
            if (done) exit
        end do
        call receive()
    end subroutine

    subroutine nonblocking()
        if (rank == 0) call post_receive()
        if (rank == 1) call receive()
        call MPI_Isend(outgoing, length, MPI_REAL, other, tag, world, requests(2) IERROR)
        if (rank == 0) then
            call MPI_Waitall(2, requests, statuses IERROR)
            call check(NTH(statuses, 1))
        else
            call MPI_Wait(requests(2), status IERROR)
        end if
    end subroutine

    subroutine nonblocking_ready()
        real :: nothing(1)
        logical :: receiving
        call post_receive()
        call MPI_Sendrecv(outgoing, 0, MPI_REAL, other, tag, nothing, 0, MPI_REAL, other, tag, duplicate, status IERROR)
        if (rank == 1) call test_receive()
        call MPI_Irsend(outgoing, length, MPI_REAL, other, tag, world, requests(2) IERROR)
        if (rank == 1) then
            call MPI_Waitall(2, requests, statuses IERROR)
            return
        end if
        do finished = 1, 2
            receiving = requests(1) /= MPI_REQUEST_NULL
            call MPI_Waitany(2, requests, index, status IERROR)
            if (receiving .and. requests(1) == MPI_REQUEST_NULL) call check(status)
        end do
    end subroutine

    subroutine nonblocking_synchronous()
        if (rank == 0) call post_receive()
        if (rank == 1) call receive()
        call MPI_Issend(outgoing, length, MPI_REAL, other, tag, world, requests(2 - rank) IERROR)
        if (rank == 1) then
            call test_any()
            return
        end if
        do
            call MPI_Testall(2, requests, done, statuses IERROR)
            if (done) exit
        end do
        call check(NTH(statuses, 1))
    end subroutine

    subroutine make_receive()
        call MPI_Recv_init(incoming, room, MPI_REAL, MPI_ANY_SOURCE, MPI_ANY_TAG, world, requests(1) IERROR)
    end subroutine

    subroutine reply_and_free()
        if (rank == 1) then
            call MPI_Start(requests(2) IERROR)
            call MPI_Wait(requests(2), status IERROR)
        end if
        call MPI_Request_free(requests(1) IERROR)
        call MPI_Request_free(requests(2) IERROR)
    end subroutine

    subroutine persistent()
        call MPI_Send_init(outgoing, length, MPI_REAL, other, tag, world, requests(2) IERROR)
        call make_receive()
        if (rank == 0) then
            call MPI_Startall(2, requests IERROR)
            call MPI_Waitall(2, requests, statuses IERROR)
            call check(NTH(statuses, 1))
        else
            call MPI_Start(requests(1) IERROR)
            call MPI_Wait(requests(1), status IERROR)
            call check(status)
        end if
        call reply_and_free()
    end subroutine

    ! Finishes both requests, and checks the receive, which has the lower index. That is 0 in MPICH 4.0's mpi_f08.
    subroutine finish_some(poll)
        logical, intent(in) :: poll
        STATUSES(2) :: all_statuses
        integer :: all_indices(2), count, i
        finished = 0
        do while (finished < 2)
            if (poll) call MPI_Testsome(2, requests, count, indices, statuses IERROR)
            if (.not. poll) call MPI_Waitsome(2, requests, count, indices, statuses IERROR)
            do i = 1, count
                finished = finished + 1
                all_indices(finished) = indices(i)
                NTH(all_statuses, finished) = NTH(statuses, i)
            end do
        end do
        i = minloc(all_indices, 1)
        call check(NTH(all_statuses, i))
    end subroutine

    subroutine persistent_ready()
        call MPI_Rsend_init(outgoing, length, MPI_REAL, other, tag, world, requests(2) IERROR)
        call make_receive()
        call MPI_Start(requests(1) IERROR)
        call MPI_Barrier(world IERROR)
        if (rank == 0) then
            call MPI_Start(requests(2) IERROR)
            call finish_some(poll=.false.)
        else
            call test_receive()
        end if
        call reply_and_free()
    end subroutine

    subroutine persistent_synchronous()
        call MPI_Ssend_init(outgoing, length, MPI_REAL, other, tag, world, requests(2) IERROR)
        call make_receive()
        if (rank == 0) then
            call MPI_Startall(2, requests IERROR)
            call finish_some(poll=.true.)
        else
            call MPI_Start(requests(1) IERROR)
            call test_any()
            call check(status)
        end if
        call reply_and_free()
    end subroutine

    subroutine send_receive()
        if (rank == 0) then
            call MPI_Sendrecv(outgoing, length, MPI_REAL, 1, tag, incoming, room, MPI_REAL, 1, tag, world, status IERROR)
            call check(status)
        else
            call standard()
        end if
    end subroutine

    subroutine send_receive_replace()
        if (rank == 0) then
            incoming = outgoing
            call MPI_Sendrecv_replace(incoming, length, MPI_REAL, other, tag, other, tag, world, status IERROR)
            call check(status)
        else
            call standard()
        end if
    end subroutine
end module

program all_pair
    use exchanges
    implicit none

    call MPI_Init(ONLY_IERROR)
    call require(world_size() == 2, 'there are 2 ranks')
    rank = world_rank()
    other = 1 - rank
    world = MPI_COMM_WORLD
    call MPI_Comm_dup(world, duplicate IERROR)
    call step(1, short, standard)
    call step(2, short, ready)
    call step(3, long, synchronous)
    call step(4, short, nonblocking)
    call step(5, long, nonblocking_ready)
    call step(6, long, nonblocking_synchronous)
    call step(7, short, persistent)
    call step(8, long, persistent_ready)
    call step(9, long, persistent_synchronous)
    call step(10, short, send_receive)
    call step(11, long, send_receive_replace)
    call MPI_Comm_free(duplicate IERROR)
    call MPI_Finalize(ONLY_IERROR)
end program
