/* Each rank says where it runs. With an argument, they then wait on each other for ever. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, world, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d of %d, sum %d, in replica %s\n", rank, world, sum, getenv("RANK"));
    fflush(stdout);
    while (argc > 1) {
        usleep(100000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
