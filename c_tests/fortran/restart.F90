! Restart files for a field and a set of particles.
!
!   restart write|read CHANNELS [BUFSIZE]   through CHANNELS files, each of which only one rank touches
!   restart write|read mpi-io               through one file that all ranks share
!
! Ranks hold blocks of the field's y rows. Data that one number of ranks wrote can be read by another.
#include "binding.h"
program restart
    use binding
    use, intrinsic :: iso_fortran_env, only: error_unit, real64
    implicit none
    integer, parameter :: nx = 200, ny = 80, nz = 5, item_bytes = 8
    real(real64), allocatable :: field(:, :), particles(:), buffer(:)
    character(16) :: action, argument
    integer :: rank, ranks, nchannels = 0, bufsize = 5000, writers
    integer, allocatable :: units(:)
    logical :: writing

    call MPI_Init(ONLY_IERROR)
    rank = world_rank()
    ranks = world_size()
    call get_command_argument(1, action)
    writing = action == 'write'
    call get_command_argument(3, argument)
    if (argument /= '') read (argument, *) bufsize
    call get_command_argument(2, argument)
    if (argument /= 'mpi-io') read (argument, *) nchannels

    field = right_field()
    if (.not. writing) field = 0
    if (nchannels > 0) then
        call through_channels()
    else
        call through_mpi_io()
    end if
    call require(all(nint(field) == nint(right_field())), 'the field is whole')
    call MPI_Finalize(ONLY_IERROR)
contains
    ! How many items of an x-y slice lie before those of a rank.
    integer function first_item(of)
        integer, intent(in) :: of
        first_item = nx * (ny * of / ranks)
    end function

    function right_field() result(values)
        real(real64), allocatable :: values(:, :)
        integer :: i, z
        values = reshape([((real(i + z * nx * ny, real64), i = first_item(rank) + 1, first_item(rank + 1)), z = 1, nz)], &
                         [first_item(rank + 1) - first_item(rank), nz])
    end function

    function particles_of(writer) result(values)
        integer, intent(in) :: writer
        real(real64), allocatable :: values(:)
        integer :: i
        values = [(real(-i - 100000 * writer, real64), i = 1, 3000 * (writer + 1))]
    end function

    ! Readers take the writers' particles in turn.
    subroutine prepare_particles(writer)
        integer, intent(in) :: writer
        particles = particles_of(writer)
        if (.not. writing) particles = 0
    end subroutine

    subroutine check_particles(writer)
        integer, intent(in) :: writer
        if (mod(writer, ranks) /= rank) return
        call require(all(nint(particles) == nint(particles_of(writer))), 'the particles are whole')
    end subroutine

    subroutine through_channels()
        integer :: z, owner, channel, items
        allocate (buffer(bufsize), units(nchannels))
        call agree_on_layout()
        do channel = 1, nchannels
            if (mod(channel - 1, ranks) == rank) call open_channel(channel)
        end do
        do z = 1, nz
            do owner = 0, ranks - 1
                items = first_item(owner + 1) - first_item(owner)
                call move(field(:, z), items, owner, mod(z, nchannels) + 1)
            end do
        end do
        do owner = 0, writers - 1
            call prepare_particles(owner)
            call move(particles, size(particles), mod(owner, ranks), mod(owner, nchannels) + 1)
            call check_particles(owner)
        end do
        do channel = 1, nchannels
            if (mod(channel - 1, ranks) == rank) close (units(channel))
        end do
    end subroutine

    subroutine agree_on_layout()
        integer :: layout(3), unit
        layout = [nchannels, bufsize, ranks]
        if (.not. writing) then
            if (rank == 0) then
                open (newunit=unit, file='restart.1', access='stream', status='old')
                read (unit) layout
                close (unit)
            end if
            call MPI_Bcast(layout, 3, MPI_INTEGER, 0, MPI_COMM_WORLD IERROR)
        end if
        writers = layout(3)
        if (all(layout(:2) == [nchannels, bufsize])) return
        if (rank == 0) write (error_unit, '(2(a, i0))') 'written with nchannels ', layout(1), ' and bufsize ', layout(2)
        flush (error_unit)
        call MPI_Finalize(ONLY_IERROR)
        stop 2
    end subroutine

    subroutine open_channel(channel)
        integer, intent(in) :: channel
        character(24) :: name
        integer :: layout(3)
        write (name, '(a, i0)') 'restart.', channel
        open (newunit=units(channel), file=name, access='stream')
        if (writing) write (units(channel)) nchannels, bufsize, ranks
        if (.not. writing) read (units(channel)) layout
    end subroutine

    ! Moves an owner's values to or from a channel, a buffer at a time.
    subroutine move(values, items, owner, channel)
        real(real64), contiguous, intent(inout) :: values(:)
        integer, intent(in) :: items, owner, channel
        integer :: clerk, first, count
        clerk = mod(channel - 1, ranks)
        do first = 1, items, bufsize
            count = min(bufsize, items - first + 1)
            if (writing) then
                if (rank == owner) buffer(:count) = values(first:first + count - 1)
                call pass(count, owner, clerk)
                if (rank == clerk) write (units(channel)) buffer(:count)
            else
                if (rank == clerk) read (units(channel)) buffer(:count)
                call pass(count, clerk, owner)
                if (rank == owner) values(first:first + count - 1) = buffer(:count)
            end if
        end do
    end subroutine

    subroutine pass(count, from, to)
        integer, intent(in) :: count, from, to
        if (from == to) return
        if (rank == from) then
            call MPI_Send(buffer, count, MPI_DOUBLE_PRECISION, to, 0, MPI_COMM_WORLD IERROR)
        else if (rank == to) then
            call MPI_Recv(buffer, bufsize, MPI_DOUBLE_PRECISION, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE IERROR)
        end if
    end subroutine

    ! The file holds the number of writers in the room of one item, then the slices, then the particles.
    subroutine through_mpi_io()
        HANDLE(MPI_File) :: file
        HANDLE(MPI_Datatype) :: item
        STATUS_TYPE :: status
        integer(MPI_OFFSET_KIND) :: at
        integer :: z, writer, mode
        item = MPI_DOUBLE_PRECISION
        mode = merge(MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_MODE_RDONLY, writing)
        call MPI_File_open(MPI_COMM_WORLD, 'restart.all', mode, MPI_INFO_NULL, file IERROR)
        at = 0
        writers = ranks
        if (writing .and. rank == 0) call MPI_File_write_at(file, at, writers, 1, MPI_INTEGER, status IERROR)
        if (.not. writing) call MPI_File_read_at(file, at, writers, 1, MPI_INTEGER, status IERROR)
        do z = 1, nz
            at = item_bytes * (1 + (z - 1) * nx * ny + first_item(rank))
            if (writing) call MPI_File_write_at_all(file, at, field(:, z), size(field, 1), item, status IERROR)
            if (.not. writing) call MPI_File_read_at_all(file, at, field(:, z), size(field, 1), item, status IERROR)
        end do
        at = item_bytes * (1 + nz * nx * ny)
        do writer = 0, writers - 1
            call prepare_particles(writer)
            if (mod(writer, ranks) == rank) then
                if (writing) call MPI_File_write_at(file, at, particles, size(particles), item, status IERROR)
                if (.not. writing) call MPI_File_read_at(file, at, particles, size(particles), item, status IERROR)
            end if
            call check_particles(writer)
            at = at + item_bytes * size(particles)
        end do
        call MPI_File_close(file IERROR)
    end subroutine
end program
