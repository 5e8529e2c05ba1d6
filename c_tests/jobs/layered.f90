! Two ranks wait for each other behind a wrapper.
module layer
  use mpi
  implicit none
contains
  subroutine fetch(from, got)
    integer, intent(in) :: from
    integer, intent(out) :: got
    integer :: error
    call MPI_Recv(got, 1, MPI_INTEGER, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! @site
  end subroutine
end module

program layered
  use layer
  implicit none
  integer :: rank, got, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 0) then
    call fetch(1, got) ! @rank-0
    print *, 'pressure', got
  else
    call fetch(0, got) ! @rank-1
    print *, got
  end if
  call MPI_Finalize(error)
end program
