! solver.c in Fortran, without threads. It is built without inlining.
module steps
  use, intrinsic :: iso_c_binding, only: c_int
  use layers
  use mpi
  implicit none
  enum, bind(c)
    enumerator :: pattern = 1, depth, step_count, work_us, sleeps, second_role, threads, phase, extra_us, blocked_us
    enumerator :: stall_step, stall_us, turn_us, root, root_us, large_doubles, tiny_messages
  end enum
  integer, parameter :: all = MPI_COMM_WORLD, real_type = MPI_DOUBLE_PRECISION
  integer :: orders(tiny_messages), rank, ranks, error
  double precision :: value = 1, total
  interface
    integer(c_int) function usleep(us) bind(c)
      import :: c_int
      integer(c_int), value :: us
    end function
  end interface
contains
  subroutine relax_cells(us, x)
    integer, intent(in) :: us
    double precision, intent(inout) :: x
    integer :: turn
    do turn = 1, 400 * us
      x = x * 0.5d0 + 1.25d0
    end do
  end subroutine

  subroutine move_particles(us, x)
    integer, intent(in) :: us
    double precision, intent(inout) :: x
    integer :: turn
    do turn = 1, 400 * us
      x = x * 0.5d0 + 1.5d0
    end do
  end subroutine

  subroutine refine_patches(us, x)
    integer, intent(in) :: us
    double precision, intent(inout) :: x
    integer :: turn
    do turn = 1, 400 * us
      x = x * 0.5d0 + 1.75d0
    end do
  end subroutine

  subroutine rebuild_lists(us, x)
    integer, intent(in) :: us
    double precision, intent(inout) :: x
    integer :: turn
    do turn = 1, 400 * us
      x = x * 0.5d0 + 2.25d0
    end do
  end subroutine

  subroutine prepare_input(us, x)
    integer, intent(in) :: us
    double precision, intent(inout) :: x
    integer :: turn
    do turn = 1, 400 * us
      x = x * 0.5d0 + 2.5d0
    end do
  end subroutine

  subroutine compact_heap(us, x)
    integer, intent(in) :: us
    double precision, intent(inout) :: x
    integer :: turn
    do turn = 1, 400 * us
      x = x * 0.5d0 + 2.75d0
    end do
  end subroutine

  subroutine work(this_phase, step)
    integer, intent(in) :: this_phase, step
    if (orders(sleeps) /= 0 .and. orders(work_us) /= 0) then
      error = usleep(orders(work_us))
    else if (orders(second_role) /= 0) then
      call move_particles(orders(work_us), value)
    else
      call relax_cells(orders(work_us), value)
    end if
    if (this_phase /= orders(phase)) return
    call refine_patches(orders(extra_us), value)
    if (orders(blocked_us) /= 0) error = usleep(orders(blocked_us))
    if (step == orders(stall_step)) call compact_heap(orders(stall_us), value)
    if (mod(step, ranks) == rank) call rebuild_lists(orders(turn_us), value)
  end subroutine

  subroutine predict(step)
    integer, intent(in) :: step
    call work(0, step)
    if (orders(depth) == 0) then
      call MPI_Allreduce(value, total, 1, real_type, MPI_MAX, all, error) ! line: phase 0
    else
      call exchange(orders(depth), value) ! line: phase 0
    end if
    value = 1
  end subroutine

  subroutine correct(step)
    integer, intent(in) :: step
    call work(1, step)
    if (orders(depth) == 0) then
      call MPI_Allreduce(value, total, 1, real_type, MPI_MIN, all, error) ! line: phase 1
    else
      call exchange(orders(depth), value) ! line: phase 1
    end if
    value = 2
  end subroutine
end module

program solver
  use steps
  implicit none
  character(16) :: argument
  double precision, allocatable :: sent(:), received(:)
  integer :: order, step, item, large, next, previous, status(MPI_STATUS_SIZE)

  do order = 1, size(orders)
    call get_command_argument(order, argument)
    read (argument, *) orders(order)
  end do
  large = orders(large_doubles)
  allocate (sent(large + 1), received(large + 1), source=1d0)
  call MPI_Init(error)
  call MPI_Comm_rank(all, rank, error)
  call MPI_Comm_size(all, ranks, error)
  call start_layers(orders(pattern))

  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)
  do step = 0, orders(step_count) - 1
    if (orders(root) >= 0) then
      if (rank == orders(root)) call prepare_input(orders(root_us), value)
      call MPI_Bcast(value, 1, real_type, orders(root), all, error) ! line: root
    end if
    call predict(step)
    call correct(step)
    if (large > 0) then
      call MPI_Sendrecv(sent, large, real_type, next, 7, received, large, real_type, previous, 7, all, status, error) ! line: large
    end if
    do item = 1, orders(tiny_messages)
      call MPI_Sendrecv(sent, 1, real_type, next, 8, received, 1, real_type, previous, 8, all, status, error) ! line: tiny
    end do
  end do
  call MPI_Finalize(error)
end program
