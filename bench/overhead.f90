! The cases of overhead.c from Fortran: blocks through the mpi_ names alternate with blocks through the pmpi_ names.
program overhead
  implicit none
  include 'mpif.h'
  integer, parameter :: blocks = 101, iterations = 2000, never_sent = 99
  integer :: rank, peer, reversed, pending(1), error
  double precision :: in, out, never

  out = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  peer = 1 - rank
  call MPI_Comm_split(MPI_COMM_WORLD, 0, peer, reversed, error)
  call MPI_Irecv(never, 1, MPI_DOUBLE_PRECISION, peer, never_sent, MPI_COMM_WORLD, pending(1), error)
  call measure('iprobe', 1, 1)
  call measure('testany', 2, 1)
  call measure('send_recv', 3, 3)
  call measure('allreduce', 4, 1)
  call measure('pingpong', 5, 2)
  call MPI_Cancel(pending(1), error)
  call MPI_Wait(pending(1), MPI_STATUS_IGNORE, error)
  call MPI_Comm_free(reversed, error)
  call MPI_Finalize(error)

contains

  subroutine measure(name, kind, calls)
    character(len=*), intent(in) :: name
    integer, intent(in) :: kind, calls
    double precision :: bare(blocks), added(blocks)
    integer :: b
    do b = 1, blocks
      bare(b) = block_ns(kind, PMPI_calls=.true.) / calls
      added(b) = block_ns(kind, PMPI_calls=.false.) / calls - bare(b)
    end do
    if (rank == 0) print '(a, 2f10.1)', name, median(bare), median(added)
  end subroutine measure

  double precision function block_ns(kind, PMPI_calls)
    integer, intent(in) :: kind
    logical, intent(in) :: PMPI_calls
    external MPI_Iprobe, MPI_Testany, MPI_Irecv, MPI_Send, MPI_Wait, MPI_Allreduce, MPI_Recv
    external PMPI_Iprobe, PMPI_Testany, PMPI_Irecv, PMPI_Send, PMPI_Wait, PMPI_Allreduce, PMPI_Recv
    call PMPI_Barrier(MPI_COMM_WORLD, error)
    block_ns = MPI_Wtime()
    if (PMPI_calls) then
      call steps(kind, PMPI_Iprobe, PMPI_Testany, PMPI_Irecv, PMPI_Send, PMPI_Wait, PMPI_Allreduce, PMPI_Recv)
    else
      call steps(kind, MPI_Iprobe, MPI_Testany, MPI_Irecv, MPI_Send, MPI_Wait, MPI_Allreduce, MPI_Recv)
    end if
    block_ns = (MPI_Wtime() - block_ns) * 1d9 / iterations
  end function block_ns

  subroutine steps(kind, iprobe, testany, irecv, send, wait, allreduce, recv)
    integer, intent(in) :: kind
    external iprobe, testany, irecv, send, wait, allreduce, recv
    integer :: i, request, which
    logical :: flag
    do i = 1, iterations
      select case (kind)
      case (1)
        call iprobe(peer, never_sent, MPI_COMM_WORLD, flag, MPI_STATUS_IGNORE, error)
      case (2)
        call testany(1, pending, which, flag, MPI_STATUS_IGNORE, error)
      case (3)
        call irecv(in, 1, MPI_DOUBLE_PRECISION, peer, 0, reversed, request, error)
        call send(out, 1, MPI_DOUBLE_PRECISION, peer, 0, reversed, error)
        call wait(request, MPI_STATUS_IGNORE, error)
      case (4)
        call allreduce(out, in, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
      case (5)
        if (rank == 0) call send(out, 1, MPI_DOUBLE_PRECISION, peer, 1, MPI_COMM_WORLD, error)
        call recv(in, 1, MPI_DOUBLE_PRECISION, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
        if (rank == 1) call send(out, 1, MPI_DOUBLE_PRECISION, peer, 1, MPI_COMM_WORLD, error)
      end select
    end do
  end subroutine steps

  double precision function median(values)
    double precision, intent(in) :: values(blocks)
    integer :: b
    median = minval(values, mask=[(2 * count(values <= values(b)) > blocks, b = 1, blocks)])
  end function median

end program overhead
