! Two ranks send to each other first, and keep datatypes and windows. Then rank 1 names a rank that does not exist.
program mistakes
  use mpi
  implicit none
  integer :: rank, error, step, datatype, window, value
  integer(MPI_ADDRESS_KIND) :: base

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Send(rank, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, error) ! @unsafe
  call MPI_Recv(value, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  do step = 1, 60
    call MPI_Win_allocate(4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, window, error) ! @window
    call MPI_Type_contiguous(step, MPI_INTEGER, datatype, error)
    ! gfortran gives a call through a generic interface the last line of its block.
    call MPI_Type_commit(datatype, error) ! @datatype
  end do
  if (rank == 1) call MPI_Send(rank, 1, MPI_INTEGER, 2, 0, MPI_COMM_WORLD, error) ! @rank
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
