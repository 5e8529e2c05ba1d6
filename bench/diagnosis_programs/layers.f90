! The solver's communication, behind layers of wrappers.
module layers
  use mpi
  implicit none
  private
  public :: start_layers, exchange
  integer, parameter :: halo = 0, pipeline = 1, farm = 3, two_roles = 4, real_type = MPI_DOUBLE_PRECISION
  integer :: pattern, rank, ranks, role, error
contains
  subroutine start_layers(chosen)
    integer, intent(in) :: chosen
    pattern = chosen
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    call MPI_Comm_split(MPI_COMM_WORLD, merge(1, 0, rank >= ranks / 2), rank, role, error)
  end subroutine

  ! Exchanges one value in the pattern, from `depth` calls further down.
  recursive subroutine exchange(depth, value)
    integer, intent(in) :: depth
    double precision, intent(inout) :: value
    double precision, asynchronous :: mine, left, right
    integer :: requests(4), status(MPI_STATUS_SIZE), statuses(MPI_STATUS_SIZE, 4), partner
    mine = value
    if (depth > 1) then
      call exchange(depth - 1, mine)
      value = mine
      return
    end if
    select case (pattern)
    case (halo)
      requests = MPI_REQUEST_NULL
      if (rank > 0) then
        call MPI_Irecv(left, 1, real_type, rank - 1, 0, MPI_COMM_WORLD, requests(1), error)
        call MPI_Isend(mine, 1, real_type, rank - 1, 1, MPI_COMM_WORLD, requests(2), error)
      end if
      if (rank < ranks - 1) then
        call MPI_Irecv(right, 1, real_type, rank + 1, 1, MPI_COMM_WORLD, requests(3), error)
        call MPI_Isend(mine, 1, real_type, rank + 1, 0, MPI_COMM_WORLD, requests(4), error)
      end if
      call MPI_Waitall(4, requests, statuses, error)
    case (pipeline)
      if (rank < ranks - 1) call MPI_Send(mine, 1, real_type, rank + 1, 0, MPI_COMM_WORLD, error)
      if (rank > 0) call MPI_Recv(value, 1, real_type, rank - 1, 0, MPI_COMM_WORLD, status, error)
    case (farm)
      if (rank > 0) then
        call MPI_Send(mine, 1, real_type, 0, 0, MPI_COMM_WORLD, error)
        call MPI_Recv(value, 1, real_type, 0, 1, MPI_COMM_WORLD, status, error)
      else
        do partner = 1, ranks - 1
          call MPI_Recv(value, 1, real_type, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, status, error)
        end do
        do partner = 1, ranks - 1
          call MPI_Send(mine, 1, real_type, partner, 1, MPI_COMM_WORLD, error)
        end do
      end if
    case (two_roles)
      partner = mod(rank + ranks / 2, ranks)
      if (rank < ranks / 2) then
        call MPI_Allreduce(mine, value, 1, real_type, MPI_MAX, role, error)
        call MPI_Send(mine, 1, real_type, partner, 0, MPI_COMM_WORLD, error)
        call MPI_Recv(value, 1, real_type, partner, 1, MPI_COMM_WORLD, status, error)
      else
        call MPI_Barrier(role, error)
        call MPI_Sendrecv_replace(value, 1, real_type, partner, 1, partner, 0, MPI_COMM_WORLD, status, error)
      end if
    case default
      call MPI_Allreduce(mine, value, 1, real_type, MPI_MAX, MPI_COMM_WORLD, error)
    end select
  end subroutine
end module
