#!/usr/bin/env bash
# A stand-in for OpenPBS with job history off: queue workq on one host with 32 cores and 64 GiB.
#   ./pbs.sh up && eval "$(./pbs.sh env)"; ...; ./pbs.sh down
NAME=pbs
COMMANDS=(qsub qstat qselect qdel qmgr)
. "$(dirname "$0")/stand-ins/rig.sh"

print_env() { echo "export PATH=$STATE/clients:\$PATH"; }
configure() { :; }
probe() { qsub -j oe -o /dev/null; }

main "$@"
