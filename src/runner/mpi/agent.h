/* agent.h: what MPI's launcher calls in place of ssh. See mpi.h.
 *
 *     trainyard-rsh [-OPTION...] REPLICA WORD...
 *
 * The words are joined and run by sh, in the replica's working folder and with its variables. The
 * command reads nothing, and prints to that replica's log. */
#pragma once

int mpi_agent_main(char **argv); /* returns the command's exit status, or 255 as ssh does */
