! What extension.c does with its Allreduce.
program extension
  use mpi_f08
  use mpi_f08_ext
  implicit none
  double precision, asynchronous :: own(100) = 1, total(100)
  type(MPI_Request) :: request
  integer :: step
  call MPI_Init()
  call MPIX_Allreduce_init(own, total, 100, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
  do step = 1, 5
    call MPI_Start(request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end do
  call MPI_Request_free(request)
  call MPI_Finalize()
end program
