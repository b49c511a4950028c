#!/usr/bin/env bash
# A stand-in for volclava, a descendant of LSF: queue normal on one host with 32 slots and 64 GiB.
#   ./lsf.sh up && eval "$(./lsf.sh env)"; ...; ./lsf.sh down
NAME=lsf
COMMANDS=(bsub bjobs bkill bparams lsid)
. "$(dirname "$0")/stand-ins/rig.sh"

print_env() { echo "export LSF_ENVDIR=$STATE/etc PATH=$STATE/clients:\$PATH"; }

# Every call reads these, so a test can add LSF_UNIT_FOR_LIMITS to the first,
# and MAX_JOB_ARRAY_SIZE or RESOURCE_RESERVE_PER_TASK to the second.
configure() {
  mkdir "$LSF_ENVDIR"
  printf '%s\n' "LSF_ENVDIR=$LSF_ENVDIR" "LSB_CONFDIR=$LSF_ENVDIR" >"$LSF_ENVDIR/lsf.conf"
  printf '%s\n' "Begin Parameters" "DEFAULT_QUEUE = normal" "End Parameters" >"$LSF_ENVDIR/lsb.params"
}

probe() { bsub -o /dev/null; }

main "$@"
