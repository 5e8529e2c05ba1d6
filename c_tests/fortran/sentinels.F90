! The arguments that Fortran passes differently from C: sentinels, strings, indices and array sections. For 2 ranks.
#include "binding.h"
program sentinels
    use binding
    implicit none
    integer :: rank, other

    call MPI_Init(ONLY_IERROR)
    rank = world_rank()
    other = 1 - rank
    call in_place()
    call bottom()
    call ignored_statuses()
    call padded_names()
    call indices()
#ifdef USE_MPI_F08
    call section()
#endif
    call MPI_Finalize(ONLY_IERROR)
contains
    subroutine in_place()
        integer :: sums(5), blocks(6)
        sums = rank + 1
        call MPI_Allreduce(MPI_IN_PLACE, sums, 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD IERROR)
        call require(all(sums == 3), 'the sum is in place')
        blocks = rank
        call MPI_Allgather(MPI_IN_PLACE, 99, MPI_DATATYPE_NULL, blocks, 3, MPI_INTEGER, MPI_COMM_WORLD IERROR)
        call require(all(blocks == [0, 0, 0, 1, 1, 1]), 'the blocks are in place')
    end subroutine

    subroutine bottom()
        integer, volatile :: values(7)
        integer(MPI_ADDRESS_KIND) :: address(1)
        HANDLE(MPI_Datatype) :: absolute
        values = 40 + rank
        call MPI_Get_address(values, address(1) IERROR)
        call MPI_Type_create_hindexed(1, [7], address, MPI_INTEGER, absolute IERROR)
        call MPI_Type_commit(absolute IERROR)
        call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, MPI_COMM_WORLD IERROR)
        call MPI_Type_free(absolute IERROR)
        call require(all(values == 40), 'the broadcast from MPI_BOTTOM arrived')
    end subroutine

    ! The sentinels are ordinary variables, which a wrapper that took them for statuses would write to.
    function sentinel_contents() result(contents)
        integer, allocatable :: contents(:)
        contents = [transfer(MPI_STATUS_IGNORE, [0]), transfer(MPI_STATUSES_IGNORE, [0])]
    end function

    subroutine ignored_statuses()
        integer, asynchronous :: outgoing(11), incoming(20)
        HANDLE(MPI_Request) :: requests(2)
        associate (before => sentinel_contents())
            outgoing = rank
            call MPI_Isend(outgoing, 11, MPI_INTEGER, other, 5, MPI_COMM_WORLD, requests(1) IERROR)
            call MPI_Recv(incoming, 20, MPI_INTEGER, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE IERROR)
            call MPI_Irecv(incoming, 20, MPI_INTEGER, MPI_ANY_SOURCE, 6, MPI_COMM_WORLD, requests(2) IERROR)
            call MPI_Ssend(outgoing, 9, MPI_INTEGER, other, 6, MPI_COMM_WORLD IERROR)
            call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE IERROR)
            call require(all(incoming(:11) == other), 'the messages are intact')
            call require(all(sentinel_contents() == before), 'the sentinels are unwritten')
        end associate
    end subroutine

    subroutine padded_names()
        character(40) :: name
        HANDLE(MPI_File) :: file
        HANDLE(MPI_Comm) :: comm
        integer(MPI_OFFSET_KIND) :: offset
        integer :: values(3)
        name = 'padded name'
        values = rank
        offset = 12 * rank
        call MPI_Comm_dup(MPI_COMM_WORLD, comm IERROR)
        call MPI_Comm_set_name(comm, name IERROR)
        call MPI_File_open(comm, name, MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file IERROR)
        call MPI_File_write_at(file, offset, values, 3, MPI_INTEGER, MPI_STATUS_IGNORE IERROR)
        call MPI_File_close(file IERROR)
        call MPI_Barrier(comm IERROR)
        call MPI_Comm_free(comm IERROR)
    end subroutine

    subroutine indices()
        integer, asynchronous :: incoming(20)
        integer :: outgoing(2), index
        HANDLE(MPI_Request) :: requests(3)
        STATUS_TYPE :: status
        requests = MPI_REQUEST_NULL
        outgoing = rank
        call MPI_Irecv(incoming, 20, MPI_INTEGER, other, 7, MPI_COMM_WORLD, requests(2) IERROR)
        call MPI_Send(outgoing, 2, MPI_INTEGER, other, 7, MPI_COMM_WORLD IERROR)
        call MPI_Waitany(3, requests, index, status IERROR)
        call require(FIELD(status, MPI_TAG) == 7, 'the status is filled in')
        ! Printed, not checked: MPICH 4.0's mpi_f08 counts from 0, and a profiler must not change even that.
        print '(a, i0)', 'index ', index
    end subroutine

#ifdef USE_MPI_F08
    subroutine section()
        integer :: values(12), i
        values = [(i * (1 - rank), i = 1, 12)]
        if (rank == 0) then
            call MPI_Send(values(1:12:3), 4, MPI_INTEGER, 1, 8, MPI_COMM_WORLD)
        else
            call MPI_Recv(values(2:8:2), 4, MPI_INTEGER, 0, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
            call require(all(values == [0, 1, 0, 4, 0, 7, 0, 10, 0, 0, 0, 0]), 'the section is intact')
        end if
    end subroutine
#endif
end program
