/* `assembly [healthy]`: each of two ranks sets the other's rows of a PETSc matrix, or else its own. */
#include <petscmat.h>

enum { SIDE = 400, ROWS = SIDE * SIDE };

int main(int argc, char **argv)
{
    Mat matrix;
    PetscInt first, end;
    PetscInitialize(NULL, NULL, NULL, NULL);
    MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, ROWS, ROWS, 3, NULL, 2, NULL, &matrix);
    MatGetOwnershipRange(matrix, &first, &end);
    PetscInt shift = argc > 1 && argv[1] ? 0 : ROWS / 2;
    for (int step = 0; step < 40; step++) {
        for (PetscInt own = first; own < end; own++) {
            PetscInt row = (own + shift) % ROWS, columns[] = {row - SIDE, row, (row + SIDE) % ROWS};
            MatSetValues(matrix, 1, &row, 3, columns, (PetscScalar[]){-1, 4, -1}, ADD_VALUES);
        }
        MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY); /* line: assembly */
        MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
    }
    return PetscFinalize();
}
