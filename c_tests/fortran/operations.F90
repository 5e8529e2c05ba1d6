! User-defined reductions, written in Fortran and in C (operations.c), and each used from both languages. For 3 ranks.
!
! MPI hands a Fortran function a Fortran datatype and a C function a C one, whichever language made the call.
#include "binding.h"
module fortran_operations
    use binding
    use, intrinsic :: iso_c_binding
    implicit none
    HANDLE(MPI_Datatype) :: pair
contains
    integer function integers_in(count, datatype)
        integer, intent(in) :: count
        HANDLE(MPI_Datatype), intent(in) :: datatype
        call require(datatype == MPI_INTEGER .or. datatype == pair, 'the function gets a Fortran handle')
        integers_in = merge(2 * count, count, datatype == pair)
    end function

#ifdef USE_MPI_F08
#define VECTORS type(c_ptr), value :: from, to; integer, pointer :: left(:), right(:)
#define VIEW(n) call c_f_pointer(from, left, [n]); call c_f_pointer(to, right, [n])
#define ARGUMENTS from, to
#else
#define VECTORS integer :: left(*), right(*)
#define VIEW(n)
#define ARGUMENTS left, right
#endif
    subroutine add(ARGUMENTS, count, datatype)
        VECTORS
        integer :: count, n
        HANDLE(MPI_Datatype) :: datatype
        n = integers_in(count, datatype)
        VIEW(n)
        right(:n) = left(:n) + right(:n)
    end subroutine

    ! Writes the digits of one number after those of the other, so the result shows the order of the ranks.
    subroutine append(ARGUMENTS, count, datatype)
        VECTORS
        integer :: count, n
        HANDLE(MPI_Datatype) :: datatype
        n = integers_in(count, datatype)
        VIEW(n)
        right(:n) = left(:n) * merge(100, 10, right(:n) > 9) + right(:n)
    end subroutine
end module

program operations
    use fortran_operations
    implicit none
    interface
        integer(c_int) function c_operation(commutative, pair) bind(C)
            import
            integer(c_int), value :: commutative, pair
        end function
        subroutine c_reductions(operation, datatype, count, results) bind(C)
            import
            integer(c_int), value :: operation, datatype, count
            integer(c_int) :: results(6, 4)
        end subroutine
    end interface
    HANDLE(MPI_Op) :: ops(4)
    integer :: rank, i

    call MPI_Init(ONLY_IERROR)
    call require(world_size() == 3, 'there are 3 ranks')
    rank = world_rank()
    call MPI_Type_contiguous(2, MPI_INTEGER, pair IERROR)
    call MPI_Type_commit(pair IERROR)
    call MPI_Op_create(add, .true., ops(1) IERROR)
    call MPI_Op_create(append, .false., ops(2) IERROR)
    VALUE_OF(ops(3)) = c_operation(1, VALUE_OF(pair))
    VALUE_OF(ops(4)) = c_operation(0, VALUE_OF(pair))
    do i = 1, 4
        call reduce(ops(i), mod(i, 2) == 1, MPI_INTEGER, 6)
        call reduce(ops(i), mod(i, 2) == 1, pair, 3)
        call MPI_Op_free(ops(i) IERROR)
    end do
    call MPI_Type_free(pair IERROR)
    call MPI_Finalize(ONLY_IERROR)
contains
    subroutine reduce(op, commutative, datatype, count)
        HANDLE(MPI_Op), intent(in) :: op
        logical, intent(in) :: commutative
        HANDLE(MPI_Datatype), intent(in) :: datatype
        integer, intent(in) :: count
        integer :: own(6), results(6, 4), from_c(6, 4), prefixes(0:2)
        own = rank + 1
        results = 7
        from_c = 7
        call MPI_Reduce(own, results(:, 1), count, datatype, op, 1, MPI_COMM_WORLD IERROR)
        call MPI_Allreduce(own, results(:, 2), count, datatype, op, MPI_COMM_WORLD IERROR)
        call MPI_Scan(own, results(:, 3), count, datatype, op, MPI_COMM_WORLD IERROR)
        call MPI_Reduce_local(own, results(:, 4), count, datatype, op IERROR)
        call c_reductions(VALUE_OF(op), VALUE_OF(datatype), count, from_c)
        prefixes = merge([1, 3, 6], [1, 12, 123], commutative)
        call require(rank /= 1 .or. all(results(:, 1) == prefixes(2)), 'the reduction is right')
        call require(all(results(:, 2) == prefixes(2)), 'the reduction to all is right')
        call require(all(results(:, 3) == prefixes(rank)), 'the scan is right')
        call require(all(results(:, 4) == merge(own + 7, 10 * own + 7, commutative)), 'the local reduction is right')
        call require(all(from_c == results), 'C gets the same')
    end subroutine
end program
